from tests.api.fixtures import bare_python, home, hosts, machines_file, pool

__all__ = ["bare_python", "home", "hosts", "machines_file", "pool"]
