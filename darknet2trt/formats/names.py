"""`.names`: one class name on each line."""

from darknet2trt.formats.modelfile import ModelFile


def read_names(file: ModelFile) -> tuple[str, ...]:
    return tuple(line.strip() for line in file.text().rstrip().splitlines())
