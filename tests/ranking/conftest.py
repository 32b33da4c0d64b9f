from tests.faults.conftest import box, project  # noqa: F401
