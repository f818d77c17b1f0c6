import os

import pytest

pytest.register_assert_rewrite("tests.frameworks.conversation", "tests.frameworks.scripted")

# No framework may trace or report anything, whatever the environment says.
os.environ |= {
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "true",
    "OTEL_SDK_DISABLED": "true",
    "NO_GCE_CHECK": "true",
}
