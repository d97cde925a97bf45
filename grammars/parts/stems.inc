;; A chain for paired columns, for use after neutral.inc. The pair frequencies are round numbers near those
;; that pfold learns from Rfam. Each base changes at its own speed, or both change at once.
(const-pgroup
 ((pair_gc 0.24) (pair_cg 0.24) (pair_at 0.16) (pair_ta 0.16) (pair_gt 0.06) (pair_tg 0.06)
  (&foreach WORD (aa ac ag ca cc ct ga gg tc tt) ((&cat pair_ WORD) 0.008))))
(rate (single 2) (double 1))
(&macro stem-chain (LEFT RIGHT LEFT-SPEED RIGHT-SPEED)
 (chain (update-policy parametric) (terminal (LEFT RIGHT))
  (&foreach-token A (&foreach-token B
   (initial (state (A B)) (prob (&cat pair_ A B)))
   (&foreach-token X (&foreach-token Y
    (&if (&and (&eq A X) (&eq B Y)) ()
     (mutate (from (A B)) (to (X Y))
      (rate mu * (&cat pair_ X Y) * (&if (&or (&eq A X) (&eq B Y)) single double)
       (&if (&eq A X) 1 (LEFT-SPEED * (&if (&transition A X) kappa 1)))
       (&if (&eq B Y) 1 (RIGHT-SPEED * (&if (&transition B Y) kappa 1))))))))))))
