"""The fit's fixed-point numbers: their places after the point, and their widths with the sign."""

from mpcnode.compute.fixed import CHANCE_FRACTION

WORD = 64

DIRECTION_FRACTION, DIRECTION_WIDTH = 6, 7
RATIO_FRACTION = 8  # of the step length and of the last direction's part; both are below 2 in size
WEIGHT_FRACTION = DIRECTION_FRACTION + RATIO_FRACTION
SLOPE_FRACTION = 10  # of a row's p·(1 - p)

SCALE_FRACTION = 3  # of the ratio by which a window's sums are scaled up
SUM_FRACTION = CHANCE_FRACTION + SCALE_FRACTION
DIAGONAL_FRACTION = SLOPE_FRACTION + SCALE_FRACTION
GRADIENT_FRACTION = 6
