#include "report/exporters/exporter.h"

extern const Exporter TORCH_EXPORTER, JAX_EXPORTER, TF_EXPORTER, ONNXRUNTIME_EXPORTER;

const Exporter *exporter_for(const char *target) {
    static const Exporter *const EXPORTERS[] = {&TORCH_EXPORTER, &JAX_EXPORTER, &TF_EXPORTER,
                                                &ONNXRUNTIME_EXPORTER};
    for (int i = 0; i < COUNT_OF(EXPORTERS); i++)
        if (target_is_named(target, EXPORTERS[i]->framework))
            return EXPORTERS[i];
    return EXPORTERS[0];
}
