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

;; One chain at speed mu or, with the options gamma, rates and invariant, a mixture of chains with that mean speed.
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

;; Free rates: class K has the share p_K of the sites and the share changes_K of the substitutions.
(&macro free-rate-parameters ()
 (pgroup ((&foreach-integer K (1 RATES) ((&cat p_ K) (&div 1 RATES)))))
 (pgroup ((&foreach-integer K (1 RATES)
  ((&cat changes_ K) (&div (&mul K K 6) (&mul RATES (&sum RATES 1) (&sum RATES RATES 1))))))))

;; The classes that the options gamma and rates ask for. Together they have this SHARE, and this mean SPEED.
(&macro rate-classes (PREFIX SHARE SPEED)
 (&foreach-integer K (1 (&mul GAMMA RATES))
  (&if (&gt RATES 1)
   (&rate-class (&cat PREFIX K) (SHARE * (&cat p_ K)) (SPEED * (&cat changes_ K) / (&cat p_ K)))
   (&rate-class (&cat PREFIX K) (&if (&eq SHARE 1) (&div 1 GAMMA) (SHARE / GAMMA))
    (&if (&gt GAMMA 1) (SPEED * (gamma-class alpha K GAMMA)) SPEED)))))

;; The sites that vary. A grammar with several kinds of them defines this macro again.
(&macro variable-classes (SHARE SPEED) (&rate-classes "" SHARE SPEED))

(&macro with-invariant-sites ()
 (pgroup ((p_invariant 0.2) (p_variable 0.8)))
 (&rate-class 0 p_invariant 0)
 (&variable-classes p_variable (mu / p_variable)))

(&macro site-mixture ()
 (&if (&and (&gt GAMMA 1) (&gt RATES 1)) (&error set the option gamma or the option rates, not both) ())
 (&if (&gt GAMMA 1) (&gamma-shape) ())
 (&if (&gt RATES 1) (&free-rate-parameters) ())
 (transform (from (Site)) (to ()))
 (&if INVARIANT (&with-invariant-sites) (&variable-classes 1 mu)))

;; The sites of a grammar, which are a mixture if the options ask for one or if it is MIXED anyway.
(&macro sites-of (MIXED)
 (&option GAMMA 1 (integer (min 1) (max 1000)) (about "the number of rate classes, not their shape"))
 (&option RATES 1 (integer (min 1) (max 100)) (about "the number of classes with free rates"))
 (&option INVARIANT 0 (one-of 0 1) (about "whether some sites never change"))
 (parametric)
 (&if (&or MIXED (&gt GAMMA 1) (&gt RATES 1) INVARIANT) (&site-mixture) (&one-rate)))
(&macro sites () (&sites-of 0))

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
