"""Every stage. Within a phase, those that take one entry run in this order."""

from opgen.fuzz.stages.combine import MIXES, PAIRS
from opgen.fuzz.stages.finish import DEEP, GROW, MARGINS, UNGUARDED
from opgen.fuzz.stages.follow import FOLLOW
from opgen.fuzz.stages.greedy import GREEDY, OTHER_RANKS
from opgen.fuzz.stages.havoc import HAVOC
from opgen.fuzz.stages.launches import LAUNCHES
from opgen.fuzz.stages.mutate import EXPLORE, MUTATIONS
from opgen.fuzz.stages.roots import OPTIONALS, SEGMENTS, SIMPLIFY, WRITES
from opgen.fuzz.stages.seeds import BORROWED, PLAIN, RANDOM, RANK_GRID
from opgen.fuzz.stages.source import BRANCHES, REPAIRED, SOLVED
from opgen.fuzz.stages.survey import SURVEY
from opgen.fuzz.stages.variety import DESTINATIONS, MODES

STAGES = (
    *(BORROWED, SOLVED, PLAIN),
    *(REPAIRED, GREEDY, OTHER_RANKS, RANDOM, RANK_GRID, FOLLOW, HAVOC),
    *(SIMPLIFY, OPTIONALS, SEGMENTS, BRANCHES, *MUTATIONS, EXPLORE),
    *(PAIRS, MIXES, LAUNCHES, DESTINATIONS, GROW, MARGINS),
    *(WRITES, DEEP, MODES, SURVEY, UNGUARDED),
)
