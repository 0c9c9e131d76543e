"""ADCIRC's control file. Its lines have no keys: which comes next depends on the values before it.

This follows the order in which ADCIRC reads them, as far as the solver's settings. The metadata and the settings of a
3D run that come after those are left alone.
"""

import math
from dataclasses import dataclass

from hpcluq.errors import InputError
from hpcluq.models.adcirc.records import numbers, words

TITLE_LINES = 2
RAMPS = "DRAMP DRAMPEXTFLUX FLUXSETTLINGTIME DRAMPINTFLUX DRAMPELEV DRAMPTIP DRAMPMETE DRAMPWRAD DUNRAMPMETE"
FRICTION_LINES = {0: "TAU", 1: "CF", 2: "CF HBREAK FTHETA FGAMMA", 3: "CF HBREAK FTHETA"}  # by NOLIBF
_GRID = "NWLAT NWLON WLATMAX WLONMIN WLATINC WLONINC WTIMINC"
_VORTEX = "YYYY MM DD HH24 STORMNUMBER BLADJ"
# What the line after REFTIM starts with, by |NWS|. For the others it is WTIMINC.
WIND_LINES = {
    0: "",
    1: "",
    3: _GRID,
    6: _GRID,
    7: _GRID,
    8: _VORTEX,
    11: "",
    19: _VORTEX,
    20: f"{_VORTEX} GEOFACTOR",
    29: f"{_VORTEX} WTIMINC",
    30: f"{_VORTEX} GEOFACTOR WTIMINC",
}


@dataclass(frozen=True)
class Record:
    """A line of the file, and the names that ADCIRC's manual gives to its values."""

    line: int  # from 0
    names: tuple[str, ...]


@dataclass(frozen=True)
class Forcing:
    """NWS, whose thousands give the ice, its hundreds the waves, and the rest the wind."""

    nws: int

    @property
    def wind(self) -> int:
        return abs(self.nws) % 100

    @property
    def waves(self) -> int:
        return abs(self.nws) // 100 % 10

    @property
    def ice(self) -> int:
        return abs(self.nws) // 1000


@dataclass(frozen=True)
class Control:
    """A fort.15, followed as far as it can be. Only what lies beyond that is an error to ask for."""

    lines: list[str]
    records: dict[str, Record]  # under each of its names
    attributes: list[str]  # the nodal attributes that the run loads
    stations: list[str]  # the elevation stations' lines
    obstacle: str | None  # why it could not be followed to the end

    @property
    def text(self) -> str:
        return "\n".join(self.lines)

    def knows(self, name: str) -> bool:
        """False too for a value that a template has yet to give."""
        return name in self.records and not math.isnan(self.number(name))

    def number(self, name: str) -> float:
        if name not in self.records:
            raise InputError(f"Can't follow fort.15 as far as {name}: {self.obstacle or 'its settings have none'}.")
        record = self.records[name]
        return numbers(self.lines[record.line])[record.names.index(name)]

    def integer(self, name: str) -> int:
        return int(self.number(name))

    @property
    def forcing(self) -> Forcing:
        return Forcing(self.integer("NWS"))


def parse_control(text: str) -> Control:
    """`text` may be a template, whose fields do no harm unless the order of the lines depends on them."""
    reader = _Reader(text.split("\n"))
    obstacle = None
    try:
        _model_options(reader)
        _times_and_forcing(reader)
        _coefficients(reader)
        _tides_and_fluxes(reader)
        _output(reader)
    except _LostError as error:
        obstacle = str(error)
    return Control(reader.lines, reader.records, reader.attributes, reader.stations, obstacle)


class _LostError(Exception):
    """The next line is not what ADCIRC would read there."""


class _Reader:
    def __init__(self, lines: list[str]) -> None:
        self.lines = lines
        self.position = TITLE_LINES
        self.records: dict[str, Record] = {}
        self.values: dict[str, float] = {}
        self.attributes: list[str] = []
        self.stations: list[str] = []

    def text(self) -> str:
        """The next line, which may be blank."""
        if self.position >= len(self.lines):
            raise _LostError("it ends early")
        line = self.lines[self.position]
        self.position += 1
        if "{%" in line or "{#" in line:
            raise _LostError(f"the template may add or drop lines from line {self.position}")
        return line

    def listed(self) -> str:
        """The next line that is read as a list, for which Fortran skips blank ones."""
        line = self.text()
        while not line.strip():
            line = self.text()
        return line

    def counts_ahead(self, lines: int) -> list[int]:
        """How many numbers each of the next lists starts with."""
        position = self.position
        counts = [len(numbers(self.listed())) for _ in range(lines)]
        self.position = position
        return counts

    def take(self, spaced_names: str) -> None:
        """Read a line that holds these values."""
        names = tuple(spaced_names.split())
        values = numbers(self.listed())
        if len(values) < len(names):
            raise _LostError(f"line {self.position} should hold {', '.join(names)}")
        for name, value in zip(names, values, strict=False):
            self.records[name] = Record(self.position - 1, names)
            self.values[name] = value

    def take_each(self, spaced_names: str) -> None:
        """Read a line for each of these values."""
        for name in spaced_names.split():
            self.take(name)

    def integer(self, name: str) -> int:
        """A value that has been read, and that decides which lines follow."""
        if not math.isfinite(self.values[name]):
            raise _LostError(f"its lines depend on {name}, which a template gives")
        return int(self.values[name])

    def named_lists(self, count_name: str) -> None:
        """A count, and for each item a line with its name and one with its values."""
        self.take(count_name)
        for _ in range(self.integer(count_name)):
            self.text()
            self.listed()


def _model_options(reader: _Reader) -> None:
    reader.take_each("NFOVER NABOUT NSCREEN IHOT ICS IM")
    model = reader.integer("IM")
    if model in (20, 21, 30, 31) or model // 100_000 == 7:  # baroclinic
        reader.take("IDEN")
    reader.take_each("NOLIBF NOLIFA NOLICA NOLICAT NWP")
    for _ in range(reader.integer("NWP")):
        reader.attributes += [name.strip("'\"") for name in words(reader.listed())[:1]]
    reader.take_each("NCOR NTIP NWS NRAMP G TAU0")
    if -6 < reader.values["TAU0"] <= -5:
        reader.take("TAU0FULLDOMAINMIN TAU0FULLDOMAINMAX")


def _times_and_forcing(reader: _Reader) -> None:
    reader.take_each("DTDP STATIM REFTIM")
    forcing = Forcing(reader.integer("NWS"))
    if forcing.wind == 3:
        reader.take("IREFYR IREFMO IREFDAY IREFHR IREFMIN REFSEC")
    names = WIND_LINES.get(forcing.wind, "WTIMINC")
    if forcing.wind == 14 and forcing.nws < 0:
        names += " WTIMINC_12"
    if forcing.waves:
        names += " RSTIMINC"
    if forcing.ice:
        names += " CICE_TIMINC"
    if forcing.wind in (29, 30):
        names += " PUREVORTEX PUREBACKGROUND"
    if names:
        reader.take(names)
    reader.take("RNDAY")
    ramps = 1
    if reader.integer("NRAMP") > 1:
        ramps = reader.integer("NRAMP") + 1
    reader.take(" ".join(RAMPS.split()[:ramps]))


def _coefficients(reader: _Reader) -> None:
    reader.take("A00 B00 C00")
    if reader.integer("NOLIFA") >= 2:  # with wetting and drying
        reader.take("H0 NODEDRYMIN NODEWETMIN VELMIN")
    else:
        reader.take("H0")
    reader.take("SLAM0 SFEA0")
    reader.take(FRICTION_LINES.get(reader.integer("NOLIBF"), "CF"))
    if _has_tracer(reader):
        reader.take("ESLM ESLC")
    else:
        reader.take("ESLM")
    reader.take("CORI")


def _has_tracer(reader: _Reader) -> bool:
    return reader.integer("IM") == 10


def _tides_and_fluxes(reader: _Reader) -> None:
    """The mesh decides how many lines these take, but their shapes tell too, so the mesh need not be read."""
    reader.named_lists("NTIF")
    reader.named_lists("NBFR")
    for _ in range(reader.integer("NBFR")):
        reader.text()
        while reader.counts_ahead(1)[0] >= 2:  # an amplitude and a phase
            reader.listed()
    reader.take("ANGINN")
    if reader.counts_ahead(1)[0] < 4:  # The mesh has flux boundaries.
        reader.named_lists("NFFR")
        while not _at_station_output(reader):
            reader.listed()


def _at_station_output(reader: _Reader) -> bool:
    settings, count = reader.counts_ahead(2)
    return settings >= 4 and count == 1


def _output(reader: _Reader) -> None:
    """Each kind of output has a letter: elevation, velocity, concentration, and meteorology or wind."""
    has_wind = Forcing(reader.integer("NWS")).wind != 0
    reader.stations = _station_output(reader, "E")
    _station_output(reader, "V")
    if _has_tracer(reader):
        _station_output(reader, "C")
    if has_wind:
        _station_output(reader, "M")
    _output_settings(reader, "GE")
    _output_settings(reader, "GV")
    if _has_tracer(reader):
        _output_settings(reader, "GC")
    if has_wind:
        _output_settings(reader, "GW")
    reader.named_lists("NFREQ")
    reader.take("THAS THAF NHAINC FMV")
    reader.take("NHASE NHASV NHAGE NHAGV")
    reader.take("NHSTAR NHSINC")
    reader.take("ITITER ISLDIA CONVCR ITMAX")


def _output_settings(reader: _Reader, kind: str) -> None:
    reader.take(f"NOUT{kind} TOUTS{kind} TOUTF{kind} NSPOOL{kind}")


def _station_output(reader: _Reader, kind: str) -> list[str]:
    """Returns the stations' lines. A negative count means that they are in a file of their own."""
    _output_settings(reader, kind)
    reader.take(f"NSTA{kind}")
    return [reader.text() for _ in range(reader.integer(f"NSTA{kind}"))]
