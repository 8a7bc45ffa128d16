"""The lenses that ship with quadpk, and finding lenses by name or path."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import get_args

from quadpk.errors import QuadpkError, listed, suggestion
from quadpk.files.records import read_toml
from quadpk.settings import MAX_LENSES, RunSettings, Sample

from .lens import Lens

DATA = Path(__file__).parents[1] / "data"
LensSource = str | Path | Lens


def shipped_lenses(sample: Sample = "gilman2022") -> list[str]:
    """Their names. Outside a run of its own sample, a lens can be named as `jwst/HE0435`."""
    if sample not in get_args(Sample):
        raise QuadpkError(f"There is no sample {sample}. {suggestion(sample, get_args(Sample))}")
    return sorted(path.stem for path in (DATA / "lenses" / sample).glob("*.toml"))


def _shipped_files(sample: Sample) -> dict[str, Path]:
    """By bare and by full name. A bare name that two samples share is `sample`'s."""
    files = {}
    for folder in (*get_args(Sample), sample):
        for name in shipped_lenses(folder):
            files[name] = files[f"{folder}/{name}"] = DATA / "lenses" / folder / f"{name}.toml"
    return files


def _shipped_file(name: str | Path, sample: Sample) -> Path | None:
    return {key.lower(): path for key, path in _shipped_files(sample).items()}.get(str(name).strip().lower())


def is_shipped_name(name: str) -> bool:
    return _shipped_file(name, "gilman2022") is not None


def is_catalogue(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv")


def looks_like_a_file(text: str | Path) -> bool:
    return Path(text).suffix.lower() == ".toml" or is_catalogue(Path(text)) or Path(text).is_file()


def lens_file(name_or_path: str | Path, sample: Sample = "gilman2022") -> Path:
    if found := _shipped_file(name_or_path, sample):
        return found
    path, shipped = Path(name_or_path), _shipped_files(sample)
    if not looks_like_a_file(path):
        hint = suggestion(
            str(name_or_path), (name for name in shipped if ("/" in name) == (len(path.parts) > 1))
        )
        raise QuadpkError(f"{name_or_path} is neither a shipped lens nor a file. {hint}")
    return path


def _read(source: LensSource, sample: Sample) -> list[Lens]:
    if isinstance(source, Lens):
        return [source]
    path = lens_file(source, sample)
    if is_catalogue(path):
        from .table import read_lens_table

        return read_lens_table(path)
    fields = read_toml(path)
    if fields.keys() <= RunSettings.model_fields.keys():
        raise QuadpkError(f"{path}: is a run file, not a lens. Give it with --run.")
    return [Lens.checked(fields, path)]


def load_lens(lens: LensSource, sample: Sample = "gilman2022") -> Lens:
    """A shipped lens by its name, in any letter case, or a lens file."""
    first, *others = _read(lens, sample)
    if others:
        raise QuadpkError(f"{lens}: holds {len(others) + 1} lenses. Use `load_lenses`.")
    return first


def load_lenses(
    lenses: Iterable[LensSource] | LensSource = (), sample: Sample = "gilman2022", without: Iterable[str] = ()
) -> list[Lens]:
    """Names, lens files and catalogues; the whole of `sample` if there are none. `without` has names or tags."""
    sources = [lenses] if isinstance(lenses, LensSource) else list(lenses)
    loaded = [lens for source in sources or shipped_lenses(sample) for lens in _read(source, sample)]
    if len(loaded) > MAX_LENSES:
        raise QuadpkError(f"There are {len(loaded):,} lenses, and the limit is {MAX_LENSES:,}.")
    kept = [loaded[i] for i in kept_indices(loaded, without)]
    refuse_twins(kept)
    return kept


def kept_indices(lenses: Sequence[Lens], without: Iterable[str]) -> list[int]:
    words, unwanted = [[lens.name, *lens.tags] for lens in lenses], set()
    for word in listed(without):
        matches = {i for i, own in enumerate(words) if word.lower() in map(str.lower, own)}
        if not matches:
            hint = suggestion(word, (x for own in words for x in own))
            raise QuadpkError(f"without: no lens is named or tagged {word}. {hint}")
        unwanted |= matches
    if len(unwanted) == len(lenses):
        raise QuadpkError("without: no lens is left.")
    return [i for i in range(len(lenses)) if i not in unwanted]


def refuse_twins(lenses: Iterable[Lens]) -> None:
    seen: dict[str, Lens] = {}
    for lens in lenses:
        names = {lens.name.lower(), lens.same_as.lower()} - {""}
        for name in names & seen.keys():
            also = "" if seen[name].name.lower() == lens.name.lower() else f", once as {seen[name].name}"
            raise QuadpkError(f"The lens {lens.name} is given twice{also}, and would count twice.")
        seen |= dict.fromkeys(names, lens)
