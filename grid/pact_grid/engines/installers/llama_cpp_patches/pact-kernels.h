// Hands an operation to one of our kernels, where this processor has one that takes it. Any other is left to llama.cpp.
#pragma once

#include "pact-attention.h"
#include "pact-product.h"

static bool pact_compute(const ggml_compute_params * params, ggml_tensor * op) {
#ifdef PACT_ATTENTION
    if (!params->use_ref && pact::attention::takes(op)) {
        pact::attention::compute(params, op);
        return true;
    }
#endif
#ifdef PACT_PRODUCT
    if (!params->use_ref && pact::product::takes(op)) {
        (op->src[0]->type == GGML_TYPE_Q8_0 ? pact::product::compute<true> : pact::product::compute<false>)(params, op);
        return true;
    }
#endif
    return false;
}

// It is never less than llama.cpp's own kernel needs.
static bool pact_work_size(int threads, const ggml_tensor * op, size_t * size) {
#ifdef PACT_PRODUCT
    if (pact::product::takes(op)) {
        *size = pact::product::work_size(threads, op);
        return true;
    }
#endif
    return false;
}
