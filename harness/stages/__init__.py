"""The kinds of stage that a study can name."""

from .accuracy import ACCURACY
from .exact import EXACT
from .fit import FIT
from .modes import MODES
from .propensity import PROPENSITY
from .simulate import SIMULATE

KINDS = {kind.stage.kind: kind for kind in (SIMULATE, EXACT, FIT, MODES, ACCURACY, PROPENSITY)}
