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
;; A grammar whose sites are not single tokens defines the first two of these macros again.
(&macro site-terminals (NAME) (NAME))
(&macro site-chain (NAME SPEED) (&chain NAME SPEED))
(&macro gamma-shape () (rate (alpha 1 (min 0.02) (max 1e6))))

(&macro one-rate ()
 (&repeat (&site-terminals X))
 (&site-chain X mu))

(&macro rate-class (K SHARE SPEED)
 (transform (from (Site)) (to ((&cat Rate K))) (prob SHARE))
 (transform (from ((&cat Rate K))) (to ((&foreach EACH (&site-terminals (&cat X K)) EACH) (&cat Rate K *))))
 (transform (from ((&cat Rate K *))) (to (Site)))
 (&site-chain (&cat X K) SPEED))

(&macro gamma-rates ()
 (&gamma-shape)
 (transform (from (Site)) (to ()))
 (&foreach-integer K (1 GAMMA) (&rate-class K (&div 1 GAMMA) (mu * (gamma-class alpha K GAMMA)))))

(&macro sites ()
 (&option GAMMA 1 (integer (min 1) (max 1000)) (about "the number of rate classes, not their shape"))
 (parametric)
 (&if (&gt GAMMA 1) (&gamma-rates) (&one-rate)))

;; The row of a hybrid chain whose foreground is a clade, a branch, or else the branches that have labels.
(&macro foreground ()
 (&option CLADE none (text) (about "the node at the top of the foreground clade"))
 (&option BRANCH none (text) (about "the node below the foreground branch"))
 (&if (&eq CLADE none)
  (&if (&eq BRANCH none) FOREGROUND (&cat = BRANCH))
  (&if (&eq BRANCH none) (&cat : CLADE) (&error set the option clade or the option branch, not both))))

;; ((LABEL SUFFIX) ...): the components of that chain besides the background, and the ends of their parameters' names.
;; There is one for each label of the trees if they have several, and otherwise one whose suffix is SINGLE.
(&macro foregrounds (SINGLE)
 (&if (&if (&eq (&foreground) FOREGROUND) (&gt &LABELS 1) 0)
  ((&foreach-label LABEL (LABEL (&cat _ LABEL))))
  ((1 SINGLE))))
