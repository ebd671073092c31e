"""The ops that placement has anything to say about. The runtime does not even parse a module that has none."""

from hloreduce.ir.indexing import POOLING
from hloreduce.ir.products import CONVOLUTION, PRODUCT
from hloreduce.ir.reduction import REDUCTION
from hloreduce.passes.form.chlo_scan import CHLO_SCAN
from hloreduce.passes.form.sparse import CSR_PRODUCT

#: The ops that a pass may make a reduction of.
REDUCTIONS = ("stablehlo.reduce", "stablehlo.reduce_window", "hloreduce.reduce", REDUCTION, POOLING, CHLO_SCAN)
#: These are reductions in some cases only. The last is the target of a custom call.
RELATIVES = ("stablehlo.scatter", "stablehlo.sort", "chlo.top_k", PRODUCT, CONVOLUTION, CSR_PRODUCT)
