"""Where stacks stored by 0.2.0 look for their encoder's class."""

from ..._tables.encoder import TableEncoder as TableEncoder
