"""Every stage. Within a phase, those that take one entry run in this order."""

from opgen.fuzz.stages.combine import MIXES, PAIRS
from opgen.fuzz.stages.finish import DEEP, GROW, MARGINS, UNGUARDED
from opgen.fuzz.stages.follow import FOLLOW
from opgen.fuzz.stages.goals import BRANCHES, OPTIONALS, SEGMENTS, WRITES
from opgen.fuzz.stages.guesses import GUESS, RANK_GRID
from opgen.fuzz.stages.havoc import HAVOC, RESTART
from opgen.fuzz.stages.launches import LAUNCHES
from opgen.fuzz.stages.mutate import EXPLORE, MUTATIONS
from opgen.fuzz.stages.repair import OTHER_RANKS, REPAIR
from opgen.fuzz.stages.simplify import SIMPLIFY
from opgen.fuzz.stages.survey import SURVEY
from opgen.fuzz.stages.variety import DESTINATIONS, MODES

STAGES = (
    *(GUESS, REPAIR, OTHER_RANKS, RESTART, RANK_GRID, FOLLOW, HAVOC),
    *(SIMPLIFY, OPTIONALS, SEGMENTS, BRANCHES, *MUTATIONS, EXPLORE),
    *(PAIRS, MIXES, LAUNCHES, DESTINATIONS, GROW, MARGINS),
    *(WRITES, DEEP, MODES, SURVEY, UNGUARDED),
)
