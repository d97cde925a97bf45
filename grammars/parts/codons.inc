;; Building blocks for codon models under the genetic code that --genetic-code names.
(&include "parts/dna.inc" "parts/sites.inc")

(&macro sense (A B C) (&neq (&translate A B C) *))
(&macro synonymous (A B C X Y Z) (&eq (&translate A B C) (&translate X Y Z)))

;; The frequencies are F3x4: the product of the data's base frequencies at the three positions, over the sense codons.
(&macro codon-parameters ()
 (parametric)
 (require-parse)
 (counted-pgroup (by position)
  ((&foreach-token A (&foreach-token B (&foreach-token C
    (&if (&sense A B C) ((&cat pi_ A B C) (&cat A B C)) ()))))))
 ;; At this mu, a codon changes about once per unit time.
 (rate (mu 9) (kappa 2)))

;; Goldman and Yang (1994), as Yang (1998) simplified it: one base changes at a time.
(&macro codon-change (A B C X Y Z OLD NEW)
 (&if (&sense X Y Z)
  (mutate (from (A B C)) (to (X Y Z))
   (rate mu (&if (&transition OLD NEW) kappa 1) (&if (&synonymous A B C X Y Z) 1 OMEGA) (&cat pi_ X Y Z)))
  ()))
(&macro codon-changes (A B C)
 (initial (state (A B C)) (prob (&cat pi_ A B C)))
 (&foreach-token N
  (&if (&eq N A) () (&codon-change A B C N B C A N))
  (&if (&eq N B) () (&codon-change A B C A N C B N))
  (&if (&eq N C) () (&codon-change A B C A B N C N))))
(&macro terminals (NAME) ((&cat NAME _1) (&cat NAME _2) (&cat NAME _3)))
(&macro codon-chain (NAME OMEGA)
 (chain (update-policy parametric) (terminal (&terminals NAME))
  (&foreach-token A (&foreach-token B (&foreach-token C (&if (&sense A B C) (&codon-changes A B C) ()))))))

;; One class of sites in a mixture. Its posterior, times OMEGA, goes into the track of mean omegas.
(&macro site-class (NAME SHARE OMEGA)
 (transform (from (Site)) (to (NAME)) (prob SHARE))
 (transform (from (NAME)) (to ((&foreach EACH (&terminals NAME) EACH) (&cat NAME *))))
 (transform (from ((&cat NAME *))) (to (Site)))
 (wiggle (name omega) (nonterminal NAME) (weight OMEGA))
 (&codon-chain NAME OMEGA))
(&macro mixture ()
 (&codon-parameters)
 (transform (from (Site)) (to ())))
(&macro positive-class (SHARE)
 (rate (omega 2.5 (min 1) (max 999)))
 (&site-class Positive SHARE omega)
 ;; A class whose dN/dS has fallen to 1 is neutral, however surely a codon belongs to it.
 (wiggle (name positive_selection) (nonterminal Positive) (weight (above omega 1.001))))
(&macro beta-classes (SHARE)
 (&option CLASSES 10 (integer (min 1) (max 1000)) (about "the number of classes of the beta distribution"))
 (rate (p 0.5 (min 0.005) (max 99)) (q 0.8 (min 0.005) (max 99)))
 (&foreach-integer K (1 CLASSES)
  (&site-class (&cat Beta K) (SHARE / CLASSES) (beta-quantile p q (&div (&sub K 0.5) CLASSES)))))

;; A reversible chain of plain numbers, with a rate for each change of up to MOST bases. It starts near M0.
(&macro empirical-change (A B C X Y Z STEPS)
 (&if (&and (&sense X Y Z) (&geq STEPS 1) (&leq STEPS MOST))
  (mutate (from (A B C)) (to (X Y Z))
   (rate (&mul (&lookup STEPS ((1 0.2) (2 0.005) (3 0.0005))) (&if (&synonymous A B C X Y Z) 1 0.4))))
  ()))
(&macro empirical-changes (A B C)
 (initial (state (A B C)) (prob (&div 1 SENSE)))
 (&foreach-token X (&foreach-token Y (&foreach-token Z
  (&empirical-change A B C X Y Z (&sum (&neq A X) (&neq B Y) (&neq C Z)))))))
(&macro empirical-codons (MOST)
 (&option MATRIX free)  ; with gamma or pi, training still fits every rate
 (update-rules 0)
 (require-parse)
 (&define SENSE (&sum (&foreach-token A (&foreach-token B (&foreach-token C (&sense A B C))))))
 (&repeat (&terminals Codon))
 (chain (update-policy rev) (terminal (&terminals Codon))
  (&foreach-token A (&foreach-token B (&foreach-token C (&if (&sense A B C) (&empirical-changes A B C) ()))))))
