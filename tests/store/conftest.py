import apsw
import pytest

from .disk import Disk


@pytest.fixture
def disk():
    disk = Disk()
    yield disk
    disk.unregister()
    apsw.set_default_vfs(disk.base)
