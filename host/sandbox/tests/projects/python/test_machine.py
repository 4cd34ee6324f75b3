import getpass
import locale
import multiprocessing
import os
import pty
import pwd
import socket
import ssl
import tempfile
import unittest
import zoneinfo
from multiprocessing import shared_memory


class Machine(unittest.TestCase):
    def test_account(self) -> None:
        self.assertTrue(getpass.getuser())
        self.assertTrue(os.access(pwd.getpwuid(os.getuid()).pw_dir, os.W_OK))

    def test_processes_and_shared_memory(self) -> None:
        with multiprocessing.Pool(2) as pool:
            self.assertEqual(pool.map(abs, [-1, -2]), [1, 2])
        shared_memory.SharedMemory(create=True, size=4096).unlink()

    def test_terminal(self) -> None:
        child, terminal = pty.fork()
        if child == 0:
            os.execlp("sh", "sh", "-c", "printf typed > /dev/tty")
        self.assertEqual(os.read(terminal, 100), b"typed")
        os.waitpid(child, 0)

    def test_sockets(self) -> None:
        with socket.create_server(("localhost", 0)) as server:
            socket.create_connection(("localhost", server.getsockname()[1])).close()
        self.assertTrue(socket.getfqdn())
        self.assertEqual(socket.getservbyname("https"), 443)
        with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as server:
            server.bind(f"{folder}/socket")

    def test_system_data(self) -> None:
        self.assertEqual(locale.getpreferredencoding().upper(), "UTF-8")
        self.assertTrue(ssl.create_default_context().get_ca_certs())
        zoneinfo.ZoneInfo("Pacific/Auckland")
        tempfile.TemporaryFile(dir="/var/tmp").close()
