;; The body of a grammar for a published amino acid matrix, which defines FREQUENCIES and (&exchange X Y).
(&include "parts/frequencies.inc")
(&option PROFILES () (about "rows of a share and then the frequencies of the tokens"))
(rate (mu 1))

;; Each exchange rate is looked up once, however many chains there are. Their frequencies' names begin with PI-PREFIX.
(&define CHANGES ((&foreach-token X (&foreach-token Y (&if (&eq X Y) () (X Y (&exchange X Y)))))))
(&macro site-chain (NAME SPEED)
 (chain (update-policy parametric) (terminal (NAME))
  (&foreach-token X (initial (state (X)) (prob (&cat PI-PREFIX X))))
  (&foreach CHANGE CHANGES
   (&if CHANGE
    (mutate (from ((&item 1 CHANGE))) (to ((&item 2 CHANGE)))
     (rate SPEED * (&item 3 CHANGE) * (&cat PI-PREFIX (&item 2 CHANGE))))
    ()))))

(&macro one-profile ()
 (&frequency-parameters model 1)
 (&define PI-PREFIX pi_)
 (&sites))

;; Declare the frequencies in a row of PROFILES, and define FLOW as the rate of substitution under them.
(&macro profile-parameters (ROW)
 (&define PLACE 1)
 (&define GIVEN ((&foreach-token X (&define PLACE (&sum PLACE 1)) (X (&item PLACE ROW)))))
 (&define TOTAL (&sum (&foreach ENTRY GIVEN (&item 2 ENTRY))))
 (const-pgroup ((&foreach ENTRY GIVEN ((&cat PI-PREFIX (&item 1 ENTRY)) (&div (&item 2 ENTRY) TOTAL)))))
 (&define FLOW
  (&sum (&foreach ENTRY EXCHANGES
   (&mul (&div 2 (&mul TOTAL TOTAL)) (&item 2 ENTRY)
    (&lookup (&item 1 (&item 1 ENTRY)) GIVEN) (&lookup (&item 2 (&item 1 ENTRY)) GIVEN))))))

;; Each site draws a profile and a rate. Every profile has the same mean rate, and training fits their shares.
(&macro mixed-profiles ()
 (&option PROFILES () (table 21))
 (&define NUMBER 0)
 (pgroup ((&foreach ROW PROFILES (&define NUMBER (&sum NUMBER 1)) ((&cat profile_ NUMBER) (&item 1 ROW)))))
 (&macro variable-classes (SHARE SPEED)
  (&if INVARIANT (&error a mixture of profiles has no invariant sites) ())
  (&define NUMBER 0)
  (&foreach ROW PROFILES
   (&define NUMBER (&sum NUMBER 1))
   (&define PI-PREFIX (&cat pi NUMBER _))
   (&profile-parameters ROW)
   (&rate-classes (&cat NUMBER _) (&cat profile_ NUMBER) (SPEED / FLOW))))
 (&sites-of 1))

(&if PROFILES (&mixed-profiles) (&one-profile))
