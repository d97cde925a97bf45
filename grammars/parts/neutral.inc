;; The neutral process of the genome presets: HKY85, at about one substitution per unit of the tree's length.
;; For use inside a grammar that includes sites.inc.
(parametric)
(&option KAPPA 4 (number (above 0)) (about "the bias towards transitions"))
(&option GC 0.42 (number (above 0) (below 1)) (about "the share of G and C"))
(rate (mu (&div 1 (&sum 0.5 (&mul KAPPA GC (&sub 1 GC))))) (kappa KAPPA))
(pgroup ((pi_a (&div (&sub 1 GC) 2)) (pi_c (&div GC 2)) (pi_g (&div GC 2)) (pi_t (&div (&sub 1 GC) 2))))
(&macro share (X) (&cat pi_ X))
(&macro change (X Y) (&if (&transition X Y) kappa 1) * (&share Y))
(&include "parts/rule.inc")

;; A state that emits one column of its own chain, and may end the alignment. It needs ROWS aligned rows.
(&macro column (NAME TERMINAL ROW LABEL ROWS)
 (transform (from (NAME)) (to (TERMINAL (&cat NAME *))) (min-rows ROWS)
  (annotate (row ROW) (column TERMINAL) (label LABEL)))
 (&rule (&cat NAME *) () 1))
