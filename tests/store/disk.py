"""A SQLite VFS over the real disk that can fill up, fail, and lose what was never synced."""

import threading
from pathlib import Path

import apsw


class Disk(apsw.VFS):
    """SQLite's default while registered. `fault(operation, name)` gives the error of a write or sync, if any."""

    def __init__(self):
        self.base = apsw.vfs_names()[0]
        super().__init__("faulty", self.base, makedefault=True)
        self.fault = lambda operation, name: None
        self.lock = threading.RLock()  # Each database is written from a thread of its own.
        self.synced = {}
        self.unsynced = {}
        self.is_dead = False

    def xOpen(self, name, flags):
        return _File(self, name, flags)

    def xDelete(self, name, syncdir):
        with self.lock:
            if not self.is_dead:
                self.synced.pop(name, None)
                self.unsynced.pop(name, None)
            super().xDelete(name, syncdir)

    def fail(self, error, *, only="", operation="write"):
        self.fault = lambda doing, name: error if doing == operation and only in name else None

    def mend(self):
        self.fault = lambda operation, name: None

    def lose_power(self):
        """Nothing reaches the platter from now on, though programs are not told."""
        with self.lock:
            self.is_dead = True

    def regain_power(self, chance):
        """With every connection closed, leave each file as last synced, and by chance some writes made since."""
        for name, image in self.synced.items():
            for offset, data in self.unsynced.pop(name, ()):
                if chance.random() < 0.5:
                    _put(image, offset, data)
            Path(name).write_bytes(image)
            Path(f"{name}-shm").unlink(missing_ok=True)
        self.is_dead = False


class _File(apsw.VFSFile):
    def __init__(self, disk, name, flags):
        super().__init__(disk.base, name, flags)
        self._disk = disk
        self._name = name.filename() if isinstance(name, apsw.URIFilename) else name

    def xWrite(self, data, offset):
        with self._disk.lock:
            self._check("write")
            super().xWrite(data, offset)
            if not self._disk.is_dead:
                self._disk.synced.setdefault(self._name, bytearray())
                self._disk.unsynced.setdefault(self._name, []).append((offset, bytes(data)))

    def xSync(self, flags):
        with self._disk.lock:
            self._check("sync")
            if not self._disk.is_dead:
                image = self._disk.synced.setdefault(self._name, bytearray())
                for offset, data in self._disk.unsynced.pop(self._name, ()):
                    _put(image, offset, data)
                del image[self.xFileSize() :]

    def xLock(self, level):
        try:
            super().xLock(level)
        except apsw.IOError as error:
            # A read-only connection tries for the write lock as it closes. SQLite ignores that failure; apsw raises it.
            raise apsw.BusyError from error

    def excepthook(self, *_):
        """SQLite gets the error, so apsw need not report it as well."""

    def _check(self, operation):
        if error := self._disk.fault(operation, self._name):
            raise error


def _put(image, offset, data):
    image.extend(bytes(max(offset - len(image), 0)))
    image[offset : offset + len(data)] = data
