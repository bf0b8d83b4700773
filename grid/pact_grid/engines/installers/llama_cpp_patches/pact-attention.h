// Attention for a batch whose tokens see different parts of one cache, on x86 with AVX2 or AVX-512.
//
// llama.cpp takes a batch of under 64 tokens one query and cell at a time, and a larger one in tiles that are mostly
// masked. Here each lane of a vector is a query. The heads that share a key head fill the lanes first, and a vector
// visits only the cells that one of its queries sees. All arithmetic is in float32.
#pragma once

#include "ggml-cpu-impl.h"
#include "ggml-impl.h"
#include "vec.h"

#include <algorithm>

#if defined(__AVX2__) && defined(__FMA__) && defined(__F16C__)
#define PACT_ATTENTION

namespace pact::attention {

typedef float floats __attribute__((vector_size(4 * GGML_F32_EPR)));

constexpr int LANES = GGML_F32_EPR;
constexpr int WIDEST_HEAD = 256;
constexpr int SCANNED = 256;  // Cells whose masks are read at a time.
constexpr ggml_fp16_t HIDDEN = 0xfc00;

static inline floats widened(const void * halves) {
#if defined(__AVX512F__)
    return _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i *) halves));
#else
    return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *) halves));
#endif
}

static bool takes(const ggml_tensor * op) {
    if (op->op != GGML_OP_FLASH_ATTN_EXT) {
        return false;
    }
    const ggml_tensor *q = op->src[0], *k = op->src[1], *v = op->src[2], *mask = op->src[3];
    // It has no ALiBi, cap on scores, sinks or lists of cells.
    const bool is_plain = !ggml_get_op_params_f32(op, 1) && !ggml_get_op_params_f32(op, 2) && !op->src[4] && !op->src[5];
    return is_plain && mask && mask->ne[2] == 1 && q->ne[3] == 1 && k->ne[2] == v->ne[2] &&
           q->type == GGML_TYPE_F32 && k->type == GGML_TYPE_F16 && v->type == GGML_TYPE_F16 &&
           std::max(k->ne[0], v->ne[0]) <= WIDEST_HEAD && k->ne[0] % LANES == 0 && v->ne[0] % LANES == 0 &&
           q->ne[1] * (q->ne[2] / k->ne[2]) >= 3;
}

// One vector of queries on one key head, with its running softmax.
struct tile {
    const ggml_tensor *k, *v;
    int64_t head;
    const ggml_fp16_t * masks[LANES];
    floats query[WIDEST_HEAD], out[WIDEST_HEAD], highest, total;
    float rows[LANES][WIDEST_HEAD + LANES];  // Padded, so that they fall in different sets of the processor's cache.

    // The list is padded with its last cell.
    void widen(const ggml_tensor * from, const int * cells, int count) {
        const int64_t width = from->ne[0];
        for (int c = 0; c < LANES; c++) {
            const char * row = (char *) from->data + cells[std::min(c, count - 1)] * from->nb[1] + head * from->nb[2];
            for (int d = 0; d < width; d += LANES) {
                GGML_F32_VEC_STORE(rows[c] + d, widened(row + 2 * d));
            }
        }
    }

    // Takes in up to LANES cells. A cell is `open` if no lane masks it.
    void attend(const int * cells, const bool * open, int count) {
        floats scores[LANES] = {}, weights[LANES];
        widen(k, cells, count);
        for (int d = 0, width = k->ne[0]; d < width; d++) {
#pragma GCC unroll 16
            for (int c = 0; c < LANES; c++) {
                scores[c] += query[d] * rows[c][d];
            }
        }
#pragma GCC unroll 16
        for (int c = 0; c < LANES; c++) {
            weights[c] = scores[c];
        }
        floats top = highest;
        for (int c = 0; c < count; c++) {
            if (!open[c]) {
                ggml_fp16_t mask[LANES];
                for (int lane = 0; lane < LANES; lane++) {
                    mask[lane] = masks[lane][cells[c]];
                }
                weights[c] += widened(mask);
            }
            top = top > weights[c] ? top : weights[c];
        }
        const floats fade = ggml_v_expf(highest - top);
        highest = top;
        total *= fade;
        for (int c = 0; c < count; c++) {
            total += weights[c] = ggml_v_expf(weights[c] - top);
        }
        widen(v, cells, count);
        for (int first = 0, width = v->ne[0]; first < width; first += LANES) {
            floats sums[LANES];
#pragma GCC unroll 16
            for (int d = 0; d < LANES; d++) {
                sums[d] = out[first + d] * fade;
            }
            for (int c = 0; c < count; c++) {
#pragma GCC unroll 16
                for (int d = 0; d < LANES; d++) {
                    sums[d] += weights[c] * rows[c][first + d];
                }
            }
#pragma GCC unroll 16
            for (int d = 0; d < LANES; d++) {
                out[first + d] = sums[d];
            }
        }
    }

    void attend_to_all() {
        int cells[LANES], count = 0;
        bool open[LANES];
        for (int first = 0; first < k->ne[1]; first += SCANNED) {
            const int scanned = std::min<int>(SCANNED, k->ne[1] - first);
            ggml_fp16_t seen[SCANNED] = {}, masked[SCANNED] = {};
            for (int lane = 0; lane < LANES; lane++) {
                if (lane == 0 || masks[lane] != masks[lane - 1]) {
                    for (int c = 0; c < scanned; c++) {
                        seen[c] |= masks[lane][first + c] ^ HIDDEN;
                        masked[c] |= masks[lane][first + c];
                    }
                }
            }
            for (int c = 0; c < scanned; c++) {
                cells[count] = first + c;
                open[count] = !masked[c];
                if (seen[c] && ++count == LANES) {
                    attend(cells, open, count);
                    count = 0;
                }
            }
        }
        if (count) {
            attend(cells, open, count);
        }
    }
};

static void compute(const ggml_compute_params * params, ggml_tensor * op) {
    const ggml_tensor *q = op->src[0], *k = op->src[1], *v = op->src[2], *mask = op->src[3];
    const int group = q->ne[2] / k->ne[2], queries = q->ne[1] * group, tiles = (queries + LANES - 1) / LANES;
    const float scale = ggml_get_op_params_f32(op, 0);
    if (params->ith == 0) {
        ggml_threadpool_chunk_set(params->threadpool, params->nth);
    }
    ggml_barrier(params->threadpool);

    tile t;
    t.k = k, t.v = v;
    for (int job = params->ith; job < tiles * k->ne[2]; job = ggml_threadpool_chunk_add(params->threadpool, 1)) {
        float * results[LANES];
        t.head = job / tiles;
        for (int lane = 0; lane < LANES; lane++) {
            // Spare lanes repeat the last query.
            const int index = std::min(job % tiles * LANES + lane, queries - 1);
            const int64_t token = index / group, head = t.head * group + index % group;
            const float * query = (float *) ((char *) q->data + token * q->nb[1] + head * q->nb[2]);
            for (int d = 0, width = k->ne[0]; d < width; d++) {
                t.query[d][lane] = query[d] * scale;
            }
            t.masks[lane] = (ggml_fp16_t *) ((char *) mask->data + token * mask->nb[1]);
            results[lane] = (float *) ((char *) op->data + token * op->nb[2] + head * op->nb[1]);
        }
        std::fill_n(t.out, v->ne[0], t.total = floats{});
        t.highest = floats{} - 1e30f;
        t.attend_to_all();
        for (int lane = 0; lane < LANES; lane++) {
            const float share = t.total[lane] ? 1 / t.total[lane] : 0;
            for (int d = 0, width = v->ne[0]; d < width; d++) {
                results[lane][d] = t.out[d][lane] * share;
            }
        }
    }
}

}  // namespace pact::attention

#endif
