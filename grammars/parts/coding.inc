;; Building blocks for models of one gene: its start codon to its stop codon, as a single sequence.
;; A model defines (&parameters) and (&states), then calls (&genes). From those, two options make its variants:
;; classes=3 mixes three sets of parameters, and copies=3 chains three copies of the states, which gives lengths a hump.
(&include "parts/choices.inc")
(&option CLASSES 1 (integer (min 1) (max 100)) (about "the number of classes of genes"))
(&option COPIES 1 (integer (min 1) (max 100)) (about "the number of chained copies of the states"))

;; Classes start with tastes for G and C below, at and above the data's, or training could not part them.
;; The data's is rounded, so that a few expansions serve any number of sequences.
(&macro gc-content () (&rounded-frequency 0.05 c g))
(&macro gc-odds () (&div (&sum 0.001 (&gc-content)) (&sub 1.001 (&gc-content))))

(&macro emit-after (CONTEXT NAME TERMINALS)
 (transform (from ((&foreach EACH CONTEXT EACH) NAME))
  (to ((&foreach EACH CONTEXT EACH) (&foreach EACH TERMINALS EACH) (&cat NAME *)))
  (&foreach EACH (&if (&gt CLASSES 1) TERMINALS ()) (annotate (row CLASS) (column EACH) (label (&mod KIND 10))))))
(&macro emit (NAME TERMINALS) (&emit-after () NAME TERMINALS))

;; A copy begins at (&at Enter), and leaves for NEXT. This makes it one state that repeats.
(&macro repeat (CONTEXT TERMINALS)
 (&emit-after CONTEXT (&at Enter) TERMINALS)
 (&rule (&cat (&at Enter) *) ((&at Enter)) (&own more))
 (&rule (&cat (&at Enter) *) NEXT (&own done)))

;; With the option leader=N, the N codons after the start have a chain of their own.
(&macro start-and-stop ()
 (&option LEADER 0 (integer (min 0) (max 1000)) (about "the number of codons after the start that differ from the rest"))
 (&codon-chain start
  ((&foreach WORD SENSE (WORD (&lookup WORD ((atg 700) (gtg 150) (ttg 100) (WORD 1)))))))
 (&if STOPS () (&error this genetic code has no codon that only stops))
 (&codon-chain stop ((&foreach WORD STOPS (WORD 1))))
 (&emit (&own Start) (&terminals (&own start)))
 (&if LEADER (&codon-chain early ((&foreach WORD SENSE (WORD (&codon-taste WORD))))) ())
 (&foreach-integer K (0 LEADER)
  (&define HERE (&own (&if K (&cat Early K) Start)))
  (&if K (&emit HERE (&terminals (&own early))) ())
  (&rule (&cat HERE *) ((&if (&lt K LEADER) (&own (&cat Early (&sum K 1))) (&cat Enter_ KIND _1))) 1))
 (&emit (&own Stop) (&terminals (&own stop)))
 (&rule (&cat (&own Stop) *) () 1))

;; STEPS is the usual number of steps that a gene takes. If FRAMED, it has states for its start and stop codons.
(&macro genes (STEPS FRAMED)
 (parametric)
 (nonterminal (name Gene))
 (&choice ((&foreach-integer KIND (1 CLASSES) ((&own class) 1))))
 (&foreach-integer KIND (1 CLASSES)
  (&define STRONG (&if (&gt CLASSES 1) (&mul (&gc-odds) (&sum 0.6 (&div (&mul 0.8 (&sub KIND 1)) (&sub CLASSES 1)))) 1))
  (&define TASTES ((a 1) (c STRONG) (g STRONG) (t 1)))
  (&rule Gene ((&if FRAMED (&own Start) (&cat Enter_ KIND _1))) (&own class))
  (&if FRAMED (&start-and-stop) ())
  (&choice (((&own more) STEPS) ((&own done) COPIES)))
  (&parameters)
  (&foreach-integer COPY (1 COPIES)
   (&define NEXT (&if (&lt COPY COPIES) ((&cat Enter_ KIND _ (&sum COPY 1))) (&if FRAMED ((&own Stop)) ())))
   (&states))))
