from tests.faults.conftest import box, project  # noqa: F401
from tests.supplies.test_requirements import index  # noqa: F401
