"""Dask's own commands, run on loopback with TLS."""

import datetime
import sys
from contextlib import ExitStack, contextmanager

import distributed
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.servers import HOST, free_ports, listening
from tests.support.zoos import wait_for

DASK = [sys.executable, "-m", "dask"]
NO_DASHBOARD = ["--no-dashboard", "--dashboard-address", f"{HOST}:0"]


def tls_settings(folder):
    """Dask's variables for a new certificate, which is its own authority."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "zooport-test")])
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    pem, path = serialization.Encoding.PEM, folder / "tls.pem"
    path.write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        + certificate.sign(key, hashes.SHA256()).public_bytes(pem)
    )
    files = ["CA_FILE", "SCHEDULER__CERT", "WORKER__CERT", "CLIENT__CERT"]
    return {
        "DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION": "True",
        **{f"DASK_DISTRIBUTED__COMM__TLS__{file}": str(path) for file in files},
    }


class TlsCluster:
    def __init__(self, folder, env, stack):
        (port,) = free_ports(1)
        self.address = f"tls://{HOST}:{port}"
        self.env = env | tls_settings(folder)
        self._folder = folder
        command = [*DASK, "scheduler", "--host", self.address, *NO_DASHBOARD]
        self.scheduler = stack.enter_context(listening(command, port, self.env, folder))

    def client(self):
        pem = self.env["DASK_DISTRIBUTED__COMM__TLS__CA_FILE"]
        security = distributed.Security(
            require_encryption=True, tls_ca_file=pem, tls_client_cert=pem
        )
        return distributed.Client(self.address, security=security, set_as_default=False)

    @contextmanager
    def worker(self, env=None, memory="2GB"):
        """A worker's process, once the scheduler knows of it."""
        (port,) = free_ports(1)
        address = f"tls://{HOST}:{port}"
        command = [*DASK, "worker", self.address, "--listen-address", address, "--no-nanny"]
        command += ["--nthreads=1", f"--memory-limit={memory}", *NO_DASHBOARD]
        with listening(command, port, self.env | (env or {}), self._folder) as process:
            process.address = address
            with self.client() as client:
                wait_for(lambda: address in client.nthreads())
            yield process


@contextmanager
def tls_cluster(folder, env):
    with ExitStack() as stack:
        yield TlsCluster(folder, env, stack)
