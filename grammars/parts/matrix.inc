;; The grammar for one rate matrix: that of a PAML or PHAST file, or of a grammar for which gamma, pi or matrix is set.
;; xrate defines these names before it reads this file:
;;   GIVEN-NAME, GIVEN-ALPHABET  the grammar's name, and its alphabet form
;;   GIVEN-CODE                  the number of its genetic code, or ""
;;   GIVEN-USE                   the default of the option matrix
;;   GIVEN-GAMMA, GIVEN-ALPHA    the number of gamma classes, and their shape
;;   GIVEN-CLASSES               ((SHARE SPEED) ...) if the model has fixed rate classes instead
;;   WIDTH                       the number of tokens in the word of a state
;;   FREQUENCIES                 ((WORD FREQUENCY) ...)
;;   REVERSIBLE                  1 or 0
;;   CHANGES                     ((WORD WORD VALUE) ...): exchange rates if it is reversible, and otherwise rates
GIVEN-ALPHABET
(&include "parts/sites.inc" "parts/frequencies.inc")
(&option MATRIX GIVEN-USE (about "whether training keeps the matrix") (one-of fixed free))
(&define FREE (&eq MATRIX free))

(&macro tokens (WORD) ((&foreach-integer K (1 WIDTH) (&item K WORD))))
(&macro parameter (CHANGE) (&cat (&if REVERSIBLE exchange_ rate_) (&item 1 CHANGE) _ (&item 2 CHANGE)))

;; Each mutation is ((TOKEN ...) (TOKEN ...) RATE). An exchange rate gives one in each direction.
(&macro mutations (FROM TO VALUE)
 (&if REVERSIBLE (&both-ways FROM TO VALUE) ((&tokens FROM) (&tokens TO) VALUE)))
(&macro both-ways (FROM TO VALUE)
 ((&tokens FROM) (&tokens TO) (VALUE * (&cat pi_ TO)))
 ((&tokens TO) (&tokens FROM) (VALUE * (&cat pi_ FROM))))
(&define MUTATIONS
 ((&foreach CHANGE CHANGES
   (&mutations (&item 1 CHANGE) (&item 2 CHANGE) (&if FREE (&parameter CHANGE) (&item 3 CHANGE))))))

(&macro site-terminals (NAME) (&if (&eq WIDTH 1) (NAME) ((&foreach-integer K (1 WIDTH) (&cat NAME _ K)))))
(&macro site-chain (NAME SPEED)
 (chain (update-policy parametric) (terminal (&site-terminals NAME))
  (&foreach ENTRY FREQUENCIES (initial (state (&tokens (&item 1 ENTRY))) (prob (&cat pi_ (&item 1 ENTRY)))))
  (&foreach MUTATION MUTATIONS
   (mutate (from (&item 1 MUTATION)) (to (&item 2 MUTATION)) (rate SPEED * (&item 3 MUTATION))))))

(&macro gamma-shape ()
 (rate
  (alpha GIVEN-ALPHA
   (min (&if (&lt GIVEN-ALPHA 0.02) GIVEN-ALPHA 0.02))
   (max (&if (&gt GIVEN-ALPHA 1e6) GIVEN-ALPHA 1e6)))))
(&macro gamma-classes ()
 (&option GAMMA GIVEN-GAMMA)
 (&sites))
(&macro given-classes ()
 (parametric)
 (transform (from (Site)) (to ()))
 (&define CLASS-NUMBER 0)
 (&foreach RATE-CLASS GIVEN-CLASSES
  (&define CLASS-NUMBER (&sum CLASS-NUMBER 1))
  (&rate-class CLASS-NUMBER (&item 1 RATE-CLASS) (mu * (&item 2 RATE-CLASS)))))

(grammar
 (name GIVEN-NAME)
 (&if GIVEN-CODE (genetic-code GIVEN-CODE) ())
 (&if (&gt WIDTH 1) (require-parse) ())
 ;; Free rates have their own scale, so they leave nothing for mu to do.
 (&if FREE (const-rate (mu 1)) (rate (mu 1)))
 (&if FREE (rate (&foreach CHANGE CHANGES ((&parameter CHANGE) (&item 3 CHANGE)))) ())
 (&if REVERSIBLE
  (&frequency-parameters (&if FREE fitted model) WIDTH)
  ((&if FREE pgroup const-pgroup) ((&foreach ENTRY FREQUENCIES ((&cat pi_ (&item 1 ENTRY)) (&item 2 ENTRY))))))
 (&if GIVEN-CLASSES (&given-classes) (&gamma-classes)))
