;; Building blocks for codon models under the genetic code that --genetic-code names.
(&include "parts/dna.inc" "parts/sites.inc")

(&macro sense (A B C) (&neq (&translate A B C) *))
(&macro synonymous (A B C X Y Z) (&eq (&translate A B C) (&translate X Y Z)))

;; Frequencies. Those of codons are counted: as a product of the bases' frequencies at the three positions (f3x4) or at
;; all (f1x4), or one by one (f61). A rate is in proportion to that of the new codon (Goldman and Yang 1994), or in mg94
;; to that of the new base (Muse and Gaut 1994). In fmutsel, a new base arises with a fitted bias, and is then fixed
;; with a chance that gives each codon its counted frequency (Yang and Nielsen 2008).
(&macro sense-codons (EQUAL)
 (&foreach-token A (&foreach-token B (&foreach-token C
  (&if (&sense A B C) ((&cat pi_ A B C) (&if EQUAL (&div 1 SENSE) (&cat A B C))) ())))))
(&macro base-frequencies ()
 (counted-pgroup (by position) ((&foreach-token N ((&cat pi1_ N) (&cat N **)))))
 (counted-pgroup (by position) ((&foreach-token N ((&cat pi2_ N) (&cat * N *)))))
 (counted-pgroup (by position) ((&foreach-token N ((&cat pi3_ N) (&cat ** N))))))
(&macro codon-frequencies ()
 (&define SENSE (&sum (&foreach-token A (&foreach-token B (&foreach-token C (&sense A B C))))))
 (&if (&eq FREQUENCIES equal)
  (const-pgroup ((&sense-codons 1)))
  (counted-pgroup (by (&lookup FREQUENCIES ((f1x4 token) (f3x4 position) (mg94 position) (f61 word) (fmutsel word))))
   ((&sense-codons 0))))
 (&if (&eq FREQUENCIES mg94) (&base-frequencies) ())
 (&if (&eq FREQUENCIES fmutsel) (pgroup ((&foreach-token N ((&cat bias_ N) 0.25)))) ()))

;; The rate from the codon OLD to NEW, but for dN/dS. CHANGES is ((POSITION OLD-BASE NEW-BASE) ...).
(&macro base-exchange (X Y)
 (&if (&eq EXCHANGE gtr) (&if (&lt (&ord X) (&ord Y)) (&cat X Y) (&cat Y X)) (&if (&transition X Y) kappa 1)))
(&macro biases (WHICH CHANGES) (&foreach CHANGE CHANGES (&cat bias_ (&item WHICH CHANGE))))
(&macro fixed-mutations (OLD NEW CHANGES)
 (&biases 3 CHANGES) (fixation ((&cat pi_ OLD) (&biases 3 CHANGES)) ((&cat pi_ NEW) (&biases 2 CHANGES))))
(&macro neutral-rate (OLD NEW CHANGES)
 (&foreach CHANGE CHANGES (&base-exchange (&item 2 CHANGE) (&item 3 CHANGE)))
 (&if (&eq FREQUENCIES mg94)
  (&foreach CHANGE CHANGES (&cat pi (&item 1 CHANGE) _ (&item 3 CHANGE)))
  (&if (&eq FREQUENCIES fmutsel) (&fixed-mutations OLD NEW CHANGES) (&cat pi_ NEW))))

(&macro codon-change (X Y Z SHARE CHANGES)
 (&if (&sense X Y Z)
  (mutate (from (A B C)) (to (X Y Z))
   (rate (&if (&synonymous A B C X Y Z) silent replacement)
    ((&foreach EACH SHARE EACH) (&neutral-rate (&cat A B C) (&cat X Y Z) CHANGES))))
  ()))
(&macro single-changes ()
 (&foreach-token N
  (&if (&eq N A) () (&codon-change N B C () ((1 A N))))
  (&if (&eq N B) () (&codon-change A N C () ((2 B N))))
  (&if (&eq N C) () (&codon-change A B N () ((3 C N))))))
;; Two bases of a codon change at once (Venkat, Hahn and Thornton 2018).
(&macro double-changes ()
 (&foreach-token M (&foreach-token N
  (&if (&or (&eq M A) (&eq N B)) () (&codon-change M N C (delta) ((1 A M) (2 B N))))
  (&if (&or (&eq M A) (&eq N C)) () (&codon-change M B N (delta) ((1 A M) (3 C N))))
  (&if (&or (&eq M B) (&eq N C)) () (&codon-change A M N (delta) ((2 B M) (3 C N)))))))
(&macro codon-changes ()
 (initial (state (A B C)) (prob (&cat pi_ A B C)))
 (&single-changes)
 (&if DOUBLE (&double-changes) ()))

;; The options of every codon model, its parameters other than dN/dS, and the template of its chains.
(&macro gtr-parameters () (rate (ac 1) (ag 2) (at 1) (cg 1) (ct 2)) (const-rate (gt 1)))
(&macro codon-parameters ()
 (&option FREQUENCIES f3x4 (one-of f3x4 equal f1x4 f61 mg94 fmutsel) (about "the frequencies of codons"))
 (&option EXCHANGE hky (one-of hky gtr) (about "the rates between bases"))
 (&option GAMMA 1 (integer (min 1) (max 1000)) (about "the number of classes of synonymous rate, not their shape"))
 (&option DOUBLE 0 (one-of 0 1) (about "whether two bases can change at once"))
 (parametric)
 (require-parse)
 (&codon-frequencies)
 ;; At this mu, a codon changes about once per unit time.
 (rate (mu (&if (&or (&eq FREQUENCIES mg94) (&eq FREQUENCIES fmutsel)) 0.6 9)))
 (&if (&eq EXCHANGE gtr) (&gtr-parameters) (rate (kappa 2)))
 (&if (&gt GAMMA 1) (rate (alpha 2 (min 0.05) (max 999))) ())
 (&if DOUBLE (rate (delta 0.02 (max 99))) ())
 (chain-template (name Codons) (arguments (silent replacement))
  (&foreach-token A (&foreach-token B (&foreach-token C (&if (&sense A B C) (&codon-changes) ()))))))

;; With the option gamma=K, each chain and each class of sites comes at K speeds.
(&macro terminals (NAME) ((&cat NAME _1) (&cat NAME _2) (&cat NAME _3)))
(&macro at-speed (NAME) (&if (&gt GAMMA 1) (&cat NAME _rate K) NAME))
(&macro codon-chain (NAME OMEGA)
 (&foreach-integer K (1 GAMMA)
  (&define SILENT (&if (&gt GAMMA 1) (mu * (gamma-class alpha K GAMMA)) mu))
  (chain (update-policy parametric) (terminal (&terminals (&at-speed NAME)))
   (template Codons SILENT (SILENT * OMEGA)))))

;; The chain BACKGROUND, but on labelled branches those of ((LABEL CHAIN) ...).
(&macro lineage-chain (NAME BACKGROUND OTHERS)
 (&foreach-integer K (1 GAMMA)
  (hybrid-chain (terminal (&terminals (&at-speed NAME))) (row (&foreground))
   (components
    ((label 0) (terminal (&terminals (&at-speed BACKGROUND))))
    (&foreach OTHER OTHERS ((label (&item 1 OTHER)) (terminal (&terminals (&at-speed (&item 2 OTHER))))))))))

;; The same with a parameter for each label: omega_foreground if there is one, and otherwise omega_LABEL.
(&macro foreground-chain (SUFFIX) (&if (&eq SUFFIX _foreground) Foreground (&cat Foreground SUFFIX)))
(&macro omega-by-label (NAME START)
 (&define FOREGROUNDS (&foregrounds _foreground))
 (rate (omega START (max 999)))
 (&codon-chain Background omega)
 (&foreach PART FOREGROUNDS
  (rate ((&cat omega (&item 2 PART)) START (max 999)))
  (&codon-chain (&foreground-chain (&item 2 PART)) (&cat omega (&item 2 PART))))
 (&lineage-chain NAME Background ((&foreach PART FOREGROUNDS ((&item 1 PART) (&foreground-chain (&item 2 PART)))))))

;; One class of a mixture, whose sites follow the chain of the same name.
(&macro class-rules (NAME SHARE)
 (&foreach-integer K (1 GAMMA)
  (&define CLASS (&at-speed NAME))
  (transform (from (Site)) (to (CLASS)) (prob (&if (&gt GAMMA 1) (SHARE / GAMMA) SHARE)))
  (transform (from (CLASS)) (to ((&foreach EACH (&terminals CLASS) EACH) (&cat CLASS *))))
  (transform (from ((&cat CLASS *))) (to (Site)))))
;; The class's posterior, times WEIGHT, goes into a track.
(&macro class-track (TRACK NAME WEIGHT)
 (&foreach-integer K (1 GAMMA) (wiggle (name TRACK) (nonterminal (&at-speed NAME)) (weight WEIGHT))))
(&macro site-class (NAME SHARE OMEGA)
 (&class-rules NAME SHARE)
 (&class-track omega NAME OMEGA)
 (&codon-chain NAME OMEGA))
(&macro mixture ()
 (&codon-parameters)
 (transform (from (Site)) (to ())))
;; Every site follows the chain NAME.
(&macro speeds-alone (NAME) (transform (from (Site)) (to ())) (&class-rules NAME 1))
(&macro only-class (NAME) (&if (&gt GAMMA 1) (&speeds-alone NAME) (&repeat (&terminals NAME))))

;; Priors are those of Yang, Wong and Nielsen (2005).
(&macro conserved-and-neutral ()
 (pgroup ((p0 0.55) (p1 0.3) (p2 0.15)))
 (rate (omega0 0.15 (max 1)))
 (uniform-prior (p0 0 1) (omega0 0 1))
 (&site-class Conserved p0 omega0)
 (&site-class Neutral p1 1))
(&macro positive-omega ()
 (rate (omega 2.5 (min 1) (max 999)))
 (uniform-prior (omega 1 11)))
;; A class whose dN/dS has fallen to 1 is neutral, however surely a codon belongs to it.
(&macro positive-track (NAME) (&class-track positive_selection NAME (above omega 1.001)))
(&macro positive-class (SHARE)
 (&positive-omega)
 (&site-class Positive SHARE omega)
 (&positive-track Positive))
(&macro beta-classes (SHARE)
 (&option CLASSES 10 (integer (min 1) (max 1000)) (about "the number of classes of the beta distribution"))
 (&option BETA quantiles (one-of quantiles bins) (about "whether those classes are equally likely or equally wide"))
 (rate (p 0.5 (min 0.005) (max 99)) (q 0.8 (min 0.005) (max 99)))
 (uniform-prior (p 0 2) (q 0 2))
 (&foreach-integer J (1 CLASSES)
  (&define MIDDLE (&div (&sub J 0.5) CLASSES))
  (&if (&eq BETA bins)
   (&site-class (&cat Beta J) (SHARE * (beta-share p q J CLASSES)) MIDDLE)
   (&site-class (&cat Beta J) (SHARE / CLASSES) (beta-quantile p q MIDDLE)))))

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
