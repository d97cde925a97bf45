;; A pair HMM that is trained to predict alignments. Matches pass through hidden CLASSES, each with a chain and with
;; tastes for the letters round it. The letters also say where gaps open and close. The including grammar defines:
;;   CLASSES     ((NAME SPEED ((TOKEN WEIGHT) ...)) ...) as starting values
;;   WORDS       ((NAME (OFFSET ...)) ...), the words that votes read; EDGE-WORDS, those for gaps
;;   CLOSING     the nonterminals, besides matches, that may follow a match or a gap
;;   FREQUENCIES and (&exchange X Y), for the chain that measures distances
(&include "parts/rule.inc")
(tapes 2)
(parametric)
(const-rate (t FIRST-GUESS))
(distance t)
(discriminative PENALTY)
(&macro emit (NAME TERMINAL TAPES) (transform (from (NAME)) (to (TERMINAL (&cat NAME *))) (on-tapes TAPES)))
(&macro weight (NAME VALUE) (rate (NAME VALUE)))
(&macro by-distance (NAME) ((1 + (&cat NAME _rise) * t) / (1 + (&cat NAME _fall) * t)))
(&macro trend (NAME RISE FALL) (rate ((&cat NAME _rise) RISE) ((&cat NAME _fall) FALL)))
(&macro pair-name (X Y) (&if (&lt (&ord X) (&ord Y)) (&cat X Y) (&cat Y X)))

(&define LETTERS ((&foreach-token X X) -))
(&macro longer (WORDS-SO-FAR) ((&foreach OLD WORDS-SO-FAR (&foreach NEW LETTERS (&cat OLD NEW)))))
(&macro flat-profile (NAME OFFSETS)
 (&define ALL (""))
 (&foreach OFFSET OFFSETS (&define ALL (&longer ALL)))
 (profile (name NAME) (weights (&foreach WORD ALL (WORD 1)))))
(&macro profiles (NAME LIST) (&foreach READ LIST (&flat-profile (&cat NAME _ (&item 1 READ)) (&item 2 READ))))
(&macro votes (NAME LIST TAPE)
 (&foreach READ LIST (vote (profile (&cat NAME _ (&item 1 READ))) (tape TAPE) (left (&item 2 READ)))))

(chain (update-policy parametric) (terminal (X))
 (&foreach-token A
  (initial (state (A)) (prob (&lookup A FREQUENCIES)))
  (&foreach-token B
   (&if (&eq A B) () (mutate (from (A)) (to (B)) (rate (&mul (&exchange A B) (&lookup B FREQUENCIES))))))))
(&foreach-token A (&foreach-token B
 (&if (&lt (&ord A) (&ord B)) (rate ((&cat exchange_ A B) (&sum 0.05 (&exchange A B)))) ())))

(nonterminal (name Start))
(&foreach NAME (Open Resume)
 (&profiles NAME EDGE-WORDS)
 (nonterminal (name NAME) (&votes NAME EDGE-WORDS 1) (&votes NAME EDGE-WORDS 2)))
(&trend match 0.3 0.3)
(&trend open 8 1)

(&define SHARE (&div 1 (&sum (&foreach CLASS CLASSES 1))))
(&foreach CLASS CLASSES
 (&define NAME (&item 1 CLASS))
 (&define TASTE ((&foreach-token A (A (&mul (&lookup A FREQUENCIES) (&lookup A (&item 3 CLASS)))))))
 (&define TOTAL (&sum (&foreach ENTRY TASTE (&item 2 ENTRY))))
 (pgroup ((&foreach ENTRY TASTE ((&cat NAME _ (&item 1 ENTRY)) (&div (&item 2 ENTRY) TOTAL)))))
 (rate ((&cat NAME _speed) (&item 2 CLASS)))
 (chain (update-policy parametric) (terminal ((&cat X_ NAME)))
  (&foreach-token A
   (initial (state (A)) (prob (&cat NAME _ A)))
   (&foreach-token B
    (&if (&eq A B) ()
     (mutate (from (A)) (to (B)) (rate (&cat NAME _speed) * (&cat exchange_ (&pair-name A B)) * (&cat NAME _ B)))))))
 (&profiles NAME WORDS)
 (nonterminal (name NAME) (&votes NAME WORDS 1) (&votes NAME WORDS 2))
 (&emit NAME (&cat X_ NAME) (1 2))
 (&foreach NEXT CLASSES
  (&define STEP (&cat NAME _ (&item 1 NEXT)))
  (&weight STEP (&sum (&mul 0.55 SHARE) (&if (&eq NAME (&item 1 NEXT)) 0.4 0)))
  (&rule (&cat NAME *) ((&item 1 NEXT)) (STEP * (&by-distance match))))
 (rate ((&cat NAME _open) 0.008) ((&cat Resume_ NAME) SHARE) ((&cat NAME _end) 1))
 (&rule (&cat NAME *) (Open) ((&cat NAME _open) * (&by-distance open)))
 (&rule (&cat NAME *) () (&cat NAME _end))
 (&rule Resume (NAME) (&cat Resume_ NAME))
 (&foreach OTHER CLOSING
  (&weight (&cat NAME _ OTHER) 0.05)
  (&rule (&cat NAME *) (OTHER) (&cat NAME _ OTHER))))

(rate (flush 1) (reopen 0.05) (gap_end 1))
(&rule Start (Resume) flush)
(&rule Resume (Open) reopen)
(&rule Resume () gap_end)
(&foreach OTHER CLOSING
 (&weight (&cat Resume_ OTHER) 0.05)
 (&rule Resume (OTHER) (&cat Resume_ OTHER)))

;; A gap is cheaper where the other tape has not begun or has ended, which a vote sees as the letter -.
(&foreach KIND ((Short 0.35 0.5 0.5) (Long 0.15 0.88 0.12))
 (&define NAME (&item 1 KIND))
 (rate ((&cat NAME _open) (&item 2 KIND)) ((&cat NAME _goes_on) (&item 3 KIND)) ((&cat NAME _stops) (&item 4 KIND)))
 (&weight (&cat NAME _first) (&item 2 KIND))
 (&trend NAME 0.3 0.3)
 (&flat-profile (&cat NAME _letter) (0))
 (profile (name (&cat NAME _overhang)) (weights (- 1.05)))
 (&foreach TAPES ((1 2) (2 1))
  (&define GAP (&cat NAME _ (&item 1 TAPES)))
  (nonterminal (name GAP)
   (vote (profile (&cat NAME _letter)) (tape (&item 1 TAPES)) (left 0))
   (&foreach OFFSET (-1 0) (vote (profile (&cat NAME _overhang)) (tape (&item 2 TAPES)) (left OFFSET))))
  (&emit GAP X ((&item 1 TAPES)))
  (&rule Start (GAP) (&cat NAME _first))
  (&rule Open (GAP) (&cat NAME _open))
  (&rule (&cat GAP *) (GAP) ((&cat NAME _goes_on) * (&by-distance NAME)))
  (&rule (&cat GAP *) (Resume) (&cat NAME _stops))))
