;; Building blocks for models of independent sites. Their rule weights are 1, so a score is the plain
;; phylogenetic likelihood.

(&macro transition (X Y)
 (&or (&eq (&cat X Y) ag) (&eq (&cat X Y) ga) (&eq (&cat X Y) ct) (&eq (&cat X Y) tc)))

;; The same RATE for every change of one token.
(&macro every-change (RATE)
 (&foreach-token FROM
  (&foreach-token TO (&if (&eq FROM TO) () (mutate (from (FROM)) (to (TO)) (rate RATE))))))

;; Emit TERMINALS again and again.
(&macro repeat (TERMINALS)
 (transform (from (Start)) (to (Site)))
 (transform (from (Start)) (to ()))
 (transform (from (Site)) (to ((&foreach EACH TERMINALS EACH) Site*)))
 (transform (from (Site*)) (to (Site)))
 (transform (from (Site*)) (to ())))

;; A parametric chain. The including grammar defines (&share X) and (&change FROM TO).
(&macro chain (TERMINAL SPEED)
 (chain (update-policy parametric) (terminal (TERMINAL))
  (&foreach-token FROM
   (initial (state (FROM)) (prob (&share FROM)))
   (&foreach-token TO
    (&if (&eq FROM TO) () (mutate (from (FROM)) (to (TO)) (rate SPEED * (&change FROM TO))))))))

;; One chain at speed mu or, with the option gamma=K, a mixture of K chains with gamma-distributed speeds.
(&macro one-rate ()
 (&repeat (X))
 (&chain X mu))

(&macro gamma-rates ()
 (rate (alpha 1 (min 0.02) (max 1000)))
 (transform (from (Site)) (to ()))
 (&foreach-integer K (1 GAMMA)
  (transform (from (Site)) (to ((&cat Rate K))) (prob (&div 1 GAMMA)))
  (transform (from ((&cat Rate K))) (to ((&cat X K) (&cat Rate K *))))
  (transform (from ((&cat Rate K *))) (to (Site)))
  (&chain (&cat X K) (mu * (gamma-class alpha K GAMMA)))))

(&macro sites ()
 (&option GAMMA 1)
 (parametric)
 (&if (&gt GAMMA 1) (&gamma-rates) (&one-rate)))

;; The #=GS tag or implied row that marks a hybrid chain's foreground branches with the label 1.
(&macro foreground ()
 (&option CLADE none)
 (&option BRANCH none)
 (&if (&neq CLADE none) (&cat : CLADE) (&if (&neq BRANCH none) (&cat = BRANCH) FOREGROUND)))
