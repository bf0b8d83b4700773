// The product of Q8_0 or bf16 weights and a batch of tokens, on x86 with AVX-512 and its dot products.
//
// llama.cpp sums along a vector, and for Q8_0 at half its width. Here each lane is a token, and four bytes of a row of
// weights go to all lanes, so that nothing is summed across them. The tokens are rounded just as llama.cpp rounds them.
#pragma once

#include "ggml-cpu-impl.h"
#include "ggml-impl.h"
#include "simd-mappings.h"

#include <algorithm>

#if defined(__AVX512VNNI__) && defined(__AVX512BF16__)
#define PACT_PRODUCT

namespace pact::product {

constexpr int LANES = 16;  // Also the rows of weights that are taken together, as a panel.
constexpr int WORDS = 8;   // Of four bytes, in a block: 32 weights of Q8_0, or 16 of bf16.

// One block of 16 tokens.
struct token_block {
    __m512i words[WORDS];
    __m512i offset;  // Makes up for the 128 that is added to each weight, since the instruction wants them unsigned.
    __m512 scale;
};

// One block of 16 rows.
struct alignas(64) panel_block {
    int32_t words[LANES][WORDS];
    float scale[LANES];
};

static bool takes(const ggml_tensor * op) {
    if (op->op != GGML_OP_MUL_MAT) {
        return false;
    }
    const ggml_tensor *w = op->src[0], *x = op->src[1];
    const int fewest_tokens = w->type == GGML_TYPE_Q8_0 ? 2 : 8;
    return (w->type == GGML_TYPE_Q8_0 || w->type == GGML_TYPE_BF16) && x->type == GGML_TYPE_F32 &&
           !w->extra && ggml_is_matrix(w) && ggml_is_matrix(x) && ggml_is_contiguous(w) && ggml_is_contiguous(x) &&
           w->ne[0] % 32 == 0 && w->ne[1] % LANES == 0 && x->ne[1] >= fewest_tokens && !ggml_get_op_params_i32(op, 1);
}

static int64_t blocks_in(const ggml_tensor * w) {
    return w->ne[0] / (w->type == GGML_TYPE_Q8_0 ? 32 : 16);
}

static size_t work_size(int threads, const ggml_tensor * op) {
    const int64_t groups = (op->ne[1] + LANES - 1) / LANES;
    return 64 + blocks_in(op->src[0]) * (groups * sizeof(token_block) + threads * sizeof(panel_block));
}

static inline void transpose(__m512 (&rows)[LANES]) {
    const __m512i low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    const __m512i high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
#pragma GCC unroll 4
    for (int round = 0; round < 4; round++) {
        __m512 mixed[LANES];
#pragma GCC unroll 8
        for (int i = 0; i < LANES / 2; i++) {
            mixed[2 * i] = _mm512_permutex2var_ps(rows[i], low, rows[i + LANES / 2]);
            mixed[2 * i + 1] = _mm512_permutex2var_ps(rows[i], high, rows[i + LANES / 2]);
        }
#pragma GCC unroll 16
        for (int i = 0; i < LANES; i++) {
            rows[i] = mixed[i];
        }
    }
}

// Rounds 32 numbers of each of 16 tokens. Spare lanes repeat the last token.
template <bool Q8> static void pack_tokens(const ggml_tensor * x, int64_t token, int64_t column, token_block * to) {
    __m512 low[LANES], high[LANES];
    for (int lane = 0; lane < LANES; lane++) {
        const float * from = (float *) x->data + std::min(token + lane, x->ne[1] - 1) * x->ne[0] + column;
        low[lane] = _mm512_loadu_ps(from), high[lane] = _mm512_loadu_ps(from + 16);
        if (!Q8) {
            low[lane] = (__m512) _mm512_cvtne2ps_pbh(high[lane], low[lane]);
        }
    }
    transpose(low);
    if (!Q8) {
        memcpy(to[0].words, low, sizeof(to->words));
        memcpy(to[1].words, low + WORDS, sizeof(to->words));
        return;
    }
    transpose(high);
    __m512 largest = {};
    for (int i = 0; i < LANES; i++) {
        largest = _mm512_max_ps(largest, _mm512_max_ps(_mm512_abs_ps(low[i]), _mm512_abs_ps(high[i])));
    }
    const __m512 factor = largest != 0 ? 127.0f / largest : largest;
    __m512i sum = {};
    for (int word = 0; word < WORDS; word++) {
        __m512i bytes = {};
        for (int i = 0; i < 4; i++) {
            const __m512i rounded = _mm512_cvtps_epi32((word < 4 ? low : high)[word % 4 * 4 + i] * factor);
            sum = _mm512_add_epi32(sum, rounded);
            bytes |= _mm512_slli_epi32(rounded & _mm512_set1_epi32(0xff), 8 * i);
        }
        to->words[word] = bytes;
    }
    to->offset = _mm512_mullo_epi32(sum, _mm512_set1_epi32(-128));
    to->scale = _mm512_cvtph_ps(_mm512_cvtps_ph(largest / 127.0f, 0));
}

template <bool Q8> static void pack_panel(const char * from, int64_t blocks, panel_block * to) {
    for (int row = 0; row < LANES; row++) {
        for (int64_t b = 0; b < blocks; b++, from += Q8 ? 34 : 32) {
            const __m256i bytes = _mm256_loadu_si256((const __m256i *) (from + (Q8 ? 2 : 0)));
            _mm256_store_si256((__m256i *) to[b].words[row], Q8 ? bytes ^ _mm256_set1_epi8(-128) : bytes);
            if (Q8) {
                to[b].scale[row] = _cvtsh_ss(*(const uint16_t *) from);
            }
        }
    }
}

// Gives a vector of 16 rows' results for each token. Meanwhile it fetches `lines` of `ahead` for each block.
template <bool Q8>
static inline void multiply(const panel_block * w, const token_block * x, int64_t blocks, __m512 (&sums)[LANES],
                            const char * ahead, int lines) {
    for (const token_block * end = x + blocks; x < end; x++, w++) {
        for (int line = 0; line < lines; line++, ahead += 64) {
            _mm_prefetch(ahead, _MM_HINT_T1);
        }
        if (Q8) {
#pragma GCC unroll 2
            for (int first = 0; first < LANES; first += 8) {
                __m512i dots[8];
#pragma GCC unroll 64
                for (int i = 0; i < 8 * WORDS; i++) {
                    const __m512i weights = _mm512_set1_epi32(w->words[first + i % 8][i / 8]);
                    dots[i % 8] = _mm512_dpbusd_epi32(i < 8 ? x->offset : dots[i % 8], weights, x->words[i / 8]);
                }
#pragma GCC unroll 8
                for (int i = 0; i < 8; i++) {
                    sums[first + i] += _mm512_cvtepi32_ps(dots[i]) * (x->scale * w->scale[first + i]);
                }
            }
        } else {
#pragma GCC unroll 128
            for (int i = 0; i < LANES * WORDS; i++) {
                const __m512bh weights = (__m512bh) _mm512_set1_epi32(w->words[i % LANES][i / LANES]);
                sums[i % LANES] = _mm512_dpbf16_ps(sums[i % LANES], (__m512bh) x->words[i / LANES], weights);
            }
        }
    }
    transpose(sums);
}

template <bool Q8> static void compute(const ggml_compute_params * params, ggml_tensor * op) {
    const ggml_tensor *w = op->src[0], *x = op->src[1];
    const int64_t blocks = blocks_in(w), tokens = x->ne[1], groups = (tokens + LANES - 1) / LANES, parts = w->ne[0] / 32;
    token_block * packed = (token_block *) GGML_PAD((uintptr_t) params->wdata, 64);
    panel_block * panel = (panel_block *) (packed + groups * blocks) + params->ith * blocks;
    const int64_t share = (groups * parts + params->nth - 1) / params->nth;
    for (int64_t i = params->ith * share; i < std::min((params->ith + 1) * share, groups * parts); i++) {
        pack_tokens<Q8>(x, i / parts * LANES, i % parts * 32, packed + i * (Q8 ? 1 : 2));
    }
    if (params->ith == 0) {
        ggml_threadpool_chunk_set(params->threadpool, params->nth);
    }
    ggml_barrier(params->threadpool);

    // A thread takes its next panel early, so that memory is read while it computes.
    const int64_t panels = w->ne[1] / LANES, bytes = LANES * w->nb[1];
    const int lines = (bytes / 64 + groups * blocks - 1) / (groups * blocks);
    for (int64_t job = params->ith, next; job < panels; job = next) {
        next = ggml_threadpool_chunk_add(params->threadpool, 1);
        pack_panel<Q8>((char *) w->data + job * bytes, blocks, panel);
        for (int64_t group = 0; group < groups; group++) {
            const int64_t fetched = group * blocks * lines * 64;
            __m512 sums[LANES] = {};
            multiply<Q8>(panel, packed + group * blocks, blocks, sums, (char *) w->data + next * bytes + fetched,
                         next < panels && fetched < bytes ? lines : 0);
#pragma GCC unroll 16
            for (int lane = 0; lane < LANES; lane++) {
                if (const int64_t token = group * LANES + lane; token < tokens) {
                    _mm512_storeu_ps((float *) ((char *) op->data + token * op->nb[1]) + job * LANES, sums[lane]);
                }
            }
        }
    }
}

}  // namespace pact::product

#endif
