"""Where the daemon keeps its files."""

import os
import stat
import zlib
from pathlib import Path

from wakeon.messages.errors import Unavailable

# macOS allows 104 bytes in a socket's address, and Linux 108.
_MAX_SOCKET_PATH = 100


class Home:
    """The platform's usual folders, or one folder for everything: by default `$WAKEON_HOME`."""

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        chosen = folder or os.environ.get("WAKEON_HOME")
        self.is_default = not chosen
        if chosen:
            self.folder = config_folder = Path(chosen).expanduser().resolve()
        else:
            import platformdirs

            # The socket lives here too: the runtime folder differs between cron and a login.
            self.folder = platformdirs.user_state_path("wakeon").resolve()
            config_folder = platformdirs.user_config_path("wakeon")
        self.config = config_folder / "config.toml"
        self.store = self.folder / "waits.db"
        self.log = self.folder / "daemon.log"
        self.start_lock = self.folder / "start.lock"
        self.socket = self.folder / "daemon.sock"
        if len(os.fsencode(self.socket)) > _MAX_SOCKET_PATH:
            path = os.fsencode(self.folder)
            name = f"{zlib.crc32(path):08x}{zlib.adler32(path):08x}.sock"
            self.socket = Path(f"/tmp/wakeon-{os.getuid()}", name)

    def prepare(self) -> None:
        """Make the folders, and refuse one in which another user could swap the socket."""
        for folder in {self.folder, self.socket.parent}:
            try:
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                found = folder.lstat()
            except OSError as error:
                raise unusable(folder, error) from None
            if _others_can_write(found):
                raise Unavailable(
                    f"Other users can write to {folder}. Set WAKEON_HOME to a folder of your own, "
                    "with mode 700."
                )


def unusable(path: Path, error: OSError) -> Unavailable:
    return Unavailable(
        f"Cannot use {path}: {error.strerror}. Set WAKEON_HOME to a writable folder."
    )


def _others_can_write(folder: os.stat_result) -> bool:
    if folder.st_uid != os.getuid() or folder.st_mode & stat.S_IWOTH:
        return True
    if not folder.st_mode & stat.S_IWGRP:
        return False
    import grp
    import pwd

    # Many systems give each user a group of the same name, and a umask that lets it write.
    try:
        user, group = pwd.getpwuid(folder.st_uid).pw_name, grp.getgrgid(folder.st_gid)
    except KeyError:
        return True
    return {group.gr_name, *group.gr_mem} != {user}
