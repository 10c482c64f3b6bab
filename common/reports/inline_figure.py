"""A figure that a notebook displays without pyplot. Import it late: it imports matplotlib."""

import io

from matplotlib.figure import Figure


class InlineFigure(Figure):
    def _repr_png_(self) -> bytes:
        self.savefig(buffer := io.BytesIO(), format="png")
        return buffer.getvalue()
