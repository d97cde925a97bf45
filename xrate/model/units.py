"""Scores are natural logs everywhere. They become bits only when they are printed."""

import math

LOG_2 = math.log(2)
