"""One small alignment as each format spells it, and the ways in which people save a file."""

import gzip

SAVINGS = {
    "clean": lambda data: data,
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "old mac": lambda data: data.replace(b"\n", b"\r"),
    "byte-order mark": lambda data: b"\xef\xbb\xbf" + data,
    "trailing blanks": lambda data: data.replace(b"\n", b" \t\n"),
    "blank lines": lambda data: b"\n \n" + data.replace(b"\n", b"\n\n"),
    "tabs": lambda data: b"\n".join(b"\t".join(line.split(b" ")) for line in data.split(b"\n")),
    "pasted from the web": lambda data: data.replace(b" ", "\xa0".encode()),
    "no final newline": bytes.rstrip,
    "gzip": gzip.compress,
}

ROWS = {"human": "ACGTACGTAC-TACGTACGTAAGT", "mouse": "ACGTTCGTACGTAC--ACGTAAGA", "chicken": "ACCTACGAAC-TACGTACGGAAGT"}

SAVED_AS = {
    "stockholm": """# STOCKHOLM 1.0
#=GF ID sample
#=GS human DE a description

human   ACGTACGTAC-T
#=GR human PP 9999999999.9
mouse   ACGTTCGTACGT
chicken ACCTACGAAC-T
#=GC RF xxxxxxxxxx.x

human   ACGTACGTAAGT
#=GR human PP 999999999988
mouse   AC--ACGTAAGA
chicken ACGTACGGAAGT
#=GC RF xxxxxxxxxxxx
//
""",
    "fasta": """>human a description
ACGTACGTAC-TACGT
ACGTAAGT
>mouse
ACGTTCGTACGTAC--
ACGTAAGA
>chicken
ACCTACGAAC-TACGTACGGAAGT
""",
    "a2m": """>human
ACGTACGTACTACGTACGTAAGT
>mouse
ACGTTCGTACgTAC--ACGTAAGA
>chicken
ACCTACGAACTACGTACGGAAGT
""",
    "clustal": """CLUSTAL W (1.83) multiple sequence alignment

human      ACGTACGTAC-T 11
mouse      ACGTTCGTACGT 12
chicken    ACCTACGAAC-T 11
           ** * ** ** *

human      ACGTACGTAAGT 23
mouse      AC--ACGTAAGA 22
chicken    ACGTACGGAAGT 23
           **  *** ***
""",
    "phylip-interleaved": """ 3 24
human     ACGTACGTAC -TACGT
mouse     ACGTTCGTAC GTAC--
chicken   ACCTACGAAC -TACGT

          ACGTAAGT
          ACGTAAGA
          ACGGAAGT
""",
    "phylip-sequential": """ 3 24
human     ACGTACGTAC -TACGT
ACGTAAGT
mouse     ACGTTCGTAC GTAC--
ACGTAAGA
chicken   ACCTACGAAC -TACGT
ACGGAAGT
""",
    "phylip-relaxed": """3 24
human ACGTACGTAC-TACGTACGTAAGT
mouse ACGTTCGTACGTAC--ACGTAAGA
chicken ACCTACGAAC-TACGTACGGAAGT
""",
    "phylip as PAML writes it": """   3   24  S
human
ACG TAC GTA C-T ACG TAC GTA AGT
mouse
... .T. ... .G. ..- -.. ... ..A
chicken
..C ... .A. .-. ... ... .G. ...
""",
    "phylip with names in every block": """3 24
human ACGTACGTAC-T
mouse ACGTTCGTACGT
chicken ACCTACGAAC-T

human ACGTACGTAAGT
mouse AC--ACGTAAGA
chicken ACGTACGGAAGT
""",
    "phylip with PAML's genes, numbers and notes": """3 24 G I
G 2
1111 2222
human
mouse
chicken
1
ACG TAC GTA C-T   12
... .T. ... .G.   12
..C ... .A. .-.   12
13
ACG TAC GTA AGT   24
..- -.. ... ..A   24
... ... .G. ...   24

The data of Someone (1999), in which it's
3 24
that is meant.
""",
    "nexus": """#NEXUS
[a comment; it's [nested]]
BEGIN DATA;
  DIMENSIONS NTAX=3 NCHAR=24;
  FORMAT DATATYPE=DNA MISSING=? GAP=~ MATCHCHAR=. INTERLEAVE;
  MATRIX
  'human' ACGTACGTAC~T [12]
  mouse   ....T.....G.
  chicken ACCTACGAAC~T

  human   ACGTACGTAAGT
  mouse   AC~~ACGTAAGA
  chicken ACGTACGGAAGT
  ;
END;
""",
    "nexus with taxa and characters": """#nexus
begin taxa; dimensions ntax = 3; taxlabels human mouse chicken; end;
begin characters; dimensions nchar = 24; format datatype = dna interleave = no symbols = "A C G T";
matrix
human
ACGTACGTAC-T
ACGTACGTAAGT
mouse ACGTTCGTACGT
AC--ACGTAAG{A}
chicken ACCTACGAAC-TACGTACGGAAGT;
end;
""",
    "nexus as HyPhy writes it": """#NEXUS
BEGIN TAXA; DIMENSIONS NTAX = 3; TAXLABELS 'human' 'mouse' 'chicken' ; END;
BEGIN CHARACTERS; DIMENSIONS NCHAR = 24; FORMAT DATATYPE = DNA GAP=- MISSING=? NOLABELS;
MATRIX
 ACGTACGTAC-TACGTACGTAAGT
 ACGTTCGTACGTAC--ACGTAAGA
 ACCTACGAAC-TACGTACGGAAGT;
END;
BEGIN HYPHY;
fprintf(stdout, "it's [open");
END;
""",
    "maf": """##maf version=1
a score=1
s human.chr1   100 23 + 1000 ACGTACGTAC-TACGTACGTAAGT
s mouse.chr7    50 22 -  900 ACGTTCGTACGTAC--ACGTAAGA
i mouse.chr7   N 0 C 0
s chicken.chr2  10 23 +  800 ACCTACGAAC-TACGTACGGAAGT
""",
}
NEXUS_TREES = """begin trees;
  translate 1 human, 2 'mouse', 3 chicken;
  tree first = [&U] ((1[&rate=1]:0.1,2:0.2):0.05,3:0.3);
  tree second = (1,(2,3));
end;
"""
NEXUS_SETS = """begin sets;
  charset first = 1-12;
  charset 'odd ones' (standard characters = 'all of them') = 13 - . \\ 2;
  charpartition mine = head: FIRST, odd: 'odd ones', even: remainder;
end;
"""

MOTIF = [[7, 1, 1, 1], [0, 8, 1, 1], [2, 2, 5, 1], [1, 0, 0, 9], [4, 3, 2, 1]]
MOTIFS = {
    "by base": "7 0 2 1 4\n1 8 2 0 3\n1 1 5 0 2\n1 1 1 9 1\n",
    "by position": "7 1 1 1\n0 8 1 1\n2 2 5 1\n1 0 0 9\n4 3 2 1\n",
    "jaspar": ">M1 name\nA [7 0 2 1 4]\nC [1 8 2 0 3]\nG [1 1 5 0 2]\nT [1 1 1 9 1]\n",
    "bases in another order": "T: 1 1 1 9 1\nC: 1 8 2 0 3\nA: 7 0 2 1 4\nG: 1 1 5 0 2\n",
    "numbered": "Pos A C G T\n1 7 1 1 1\n2 0 8 1 1\n3 2 2 5 1\n4 1 0 0 9\n5 4 3 2 1\n",
    "transfac": "ID  M1\nP0  A C G T\n01  7 1 1 1\n02  0 8 1 1\n03  2 2 5 1\n04  1 0 0 9\n05  4 3 2 1\nXX\n//\n",
    "meme": "MEME version 4\n\nALPHABET= ACGT\n\nstrands: + -\n\n"
    "Background letter frequencies\nA .25 C .25 G .25 T .25\n\n"
    "MOTIF M1\nletter-probability matrix: alength= 4 w= 5 nsites= 10 E= 0\n"
    ".7 .1 .1 .1\n0 .8 .1 .1\n.2 .2 .5 .1\n.1 0 0 .9\n.4 .3 .2 .1\n",
}
