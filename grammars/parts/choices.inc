;; Trained choices among bases and codons, for models of single sequences.
;; The including file defines KIND, the number of a class of genes, and TASTES, ((BASE WEIGHT) ...) for starting values.
(&include "parts/dna.inc" "parts/rule.inc")

;; Each class has its own parameters and chains, and each copy in it has its own states.
(&macro own (NAME) (&cat NAME _ KIND))
(&macro at (NAME) (&cat NAME _ KIND _ COPY))

(&macro when (TEST ITEM) (&foreach EACH (&if TEST (ITEM) ()) EACH))
(&macro letters (WORD) ((&item 1 WORD) (&item 2 WORD) (&item 3 WORD)))
(&macro terminals (NAME) ((&cat NAME _1) (&cat NAME _2) (&cat NAME _3)))
(&define CODONS ((&foreach-token X (&foreach-token Y (&foreach-token Z (&cat X Y Z))))))
(&define SENSE ((&foreach WORD CODONS (&when (&neq (&translate WORD) *) WORD))))
(&define STOPS ((&foreach WORD CODONS (&when (&eq (&translate WORD) *) WORD))))

(&macro taste (BASE) (&lookup BASE TASTES))
(&macro codon-taste (WORD) (&mul (&foreach BASE (&letters WORD) (&taste BASE))))

;; Probabilities in proportion to the weights of ((NAME WEIGHT) ...), with a prior worth one count each.
(&macro choice (OPTIONS)
 (&define TOTAL (&sum (&foreach OPTION OPTIONS (&item 2 OPTION))))
 (&define MEAN (&div TOTAL (&sum (&foreach OPTION OPTIONS 1))))
 (pgroup ((&foreach OPTION OPTIONS ((&item 1 OPTION) (&div (&item 2 OPTION) TOTAL)))))
 (pseudocounts (&foreach OPTION OPTIONS ((&item 1 OPTION) (&div (&item 2 OPTION) MEAN)))))
(&macro base-choice (PREFIX) (&choice ((&foreach-token BASE ((&own (&cat PREFIX BASE)) (&taste BASE))))))

;; The chain (&terminals (&own NAME)), over the codons of ((CODON WEIGHT) ...).
(&macro codon-chain (NAME WEIGHTS)
 (&choice ((&foreach PAIR WEIGHTS ((&own (&cat NAME _ (&item 1 PAIR))) (&item 2 PAIR)))))
 (chain (update-policy parametric) (terminal (&terminals (&own NAME)))
  (&foreach PAIR WEIGHTS
   (initial (state (&letters (&item 1 PAIR))) (prob (&own (&cat NAME _ (&item 1 PAIR))))))))
