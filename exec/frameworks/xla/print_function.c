#include "exec/frameworks/xla/print_function.h"

#include "exec/frameworks/spelled_function.h"

#include <glib.h>
#include <string.h>

extern const char EMBEDDED_SHARED_PY[], EMBEDDED_FOR_JAX_PY[], EMBEDDED_FOR_TF_PY[];

static const Syntax JAX_SYNTAX = {"jnp.",           ".astype",
                                  "jnp.array",      .numbers_follow_tensors = true,
                                  .vjp = "jax.vjp", .helpers = EMBEDDED_FOR_JAX_PY};
// TensorFlow caches the tensors of Python numbers, and takes -0.0 and 0.0 for one number.
static const Syntax TF_SYNTAX = {"tf.", "tf.cast", "tf.constant", "np.array(-0.0)",
                                 .helpers = EMBEDDED_FOR_TF_PY};

bool xla_is_jax(const Dialect *dialect) { return strcmp(dialect->name, "jax") == 0; }

const char *xla_python_imports(const Dialect *dialect) {
    return xla_is_jax(dialect)
               ? "import jax\nimport jax.numpy as jnp\nimport numpy as np\nfrom jax import lax\n"
               : "import numpy as np\nimport tensorflow as tf\n";
}

char *xla_python_functions(const Graph *graph, const Dialect *dialect, bool widened, Arena *arena) {
    bool is_jax = xla_is_jax(dialect);
    Syntax syntax = is_jax ? JAX_SYNTAX : TF_SYNTAX;
    g_autoptr(GString) helpers = g_string_new(syntax.helpers);
    g_string_append_printf(helpers, "\n\n%s", EMBEDDED_SHARED_PY);
    g_string_replace(helpers, "xp.reduce_", is_jax ? "jnp." : "tf.reduce_", 0);
    g_string_replace(helpers, "xp.", syntax.dtype_prefix, 0);
    syntax.helpers = helpers->str;
    return spelled_function(graph, dialect, &syntax, widened, arena);
}
