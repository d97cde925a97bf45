;; The rules of a pair HMM with gaps of several lengths and free-standing ends. The including grammar declares the
;; parameters, as gap-rates.inc does, and defines:
;;   SITE    the terminals of its first chain
;;   KINDS   the kinds of gap, each with the probabilities KIND, KIND_goes_on and KIND_stops
;;   EXTRA   ((NONTERMINAL WEIGHT) ...) for any other rules that follow a match
;;   ENDING  () or else (NONTERMINAL), for what comes last
(&include "parts/rule.inc")
(tapes 2)
(parametric)
(const-rate (t 1))
(distance t)
(&macro emit (NAME TERMINALS TAPES)
 (transform (from (NAME)) (to ((&foreach EACH TERMINALS EACH) (&cat NAME *))) (on-tapes TAPES)))

;; The odds of a gap after a match rise with the distance, and level off.
(&define ODDS (gap_rate * t / (1 + saturation * t)))

(&rule Start (Resume) flush)
(&emit Match SITE (1 2))
(&rule Match* (Match) (goes_on / (1 + ODDS)))
(&rule Match* (Open) (goes_on * ODDS / (1 + ODDS)))
(&rule Match* (Finish) stops)
(&foreach RULE EXTRA (&rule Match* ((&item 1 RULE)) (&item 2 RULE)))
(&rule Resume (Match) (goes_on * matches_next))
(&rule Resume (Open) (goes_on * gap_next))
(&rule Resume (Finish) stops)
(&rule Finish ENDING flush)

(&foreach TAPE (1 2)
 (&foreach KIND KINDS
  (&define GAP (&cat Gap_ KIND _ TAPE))
  (&rule Open (GAP) (KIND / 2))
  (&emit GAP SITE (TAPE))
  (&rule (&cat GAP *) (GAP) (&cat KIND _goes_on))
  (&rule (&cat GAP *) (Resume) (&cat KIND _stops)))
 (&foreach END ((Start Head (Resume)) (Finish Tail ENDING))
  (&define GAP (&cat (&item 2 END) _ TAPE))
  (&rule (&item 1 END) (GAP) (overhang / 2))
  (&emit GAP SITE (TAPE))
  (&rule (&cat GAP *) (GAP) overhang_goes_on)
  (&rule (&cat GAP *) (&item 3 END) overhang_stops)))
