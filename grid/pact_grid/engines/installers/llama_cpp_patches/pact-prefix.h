// A method of the server: slots of a unified cache share the cells of their common prefix.
//
// It gives a slot that is about to start the longest prefix that another has computed, with no copy. It returns false
// if the slot should wait, since another is computing much more of it.
bool pact_share_prefix(server_slot & slot) {
    constexpr size_t WORTH_WAITING = 16;

    const auto is_plain = [&](const server_slot & each) {
        return (!each.task || each.task->type == SERVER_TASK_TYPE_COMPLETION) && !lora_all_alora(each.prompt.lora) &&
               are_lora_equal(each.prompt.lora, slot.prompt.lora);
    };
    // No cell may be moved or dropped under another slot, nor stand for more than its own token.
    const bool are_cells_fixed = !params_base.ctx_shift && slot.task->params.n_cache_reuse == 0 && n_swa == 0 &&
                                 ctx_tgt_seq_rm_type == COMMON_CONTEXT_SEQ_RM_TYPE_PART && !mctx && !spec;
    if (!params_base.kv_unified || !are_cells_fixed || !is_plain(slot) || !slot.task->params.cache_prompt) {
        return true;
    }

    const server_tokens & wanted = slot.task->tokens;
    const server_slot * source = nullptr;
    size_t computed = 0, coming = 0;
    for (const server_slot & other : slots) {
        if (&other == &slot || !is_plain(other)) {
            continue;
        }
        // Its prompt also lists the tokens that wait in this batch.
        const size_t in_cache = llama_memory_seq_pos_max(llama_get_memory(ctx_tgt), other.id) + 1;
        if (const size_t common = std::min(in_cache, other.prompt.tokens.get_common_prefix(wanted)); common > computed) {
            source = &other, computed = common;
        }
        if (other.state == SLOT_STATE_PROCESSING_PROMPT || other.state == SLOT_STATE_DONE_PROMPT) {
            coming = std::max(coming, other.task->tokens.get_common_prefix(wanted));
        }
    }

    const size_t own = slot.prompt.tokens.get_common_prefix(wanted);
    if (coming >= std::max(own, computed) + WORTH_WAITING) {
        return false;
    }
    if (source) {
        // What it holds itself is replaced too, so that two copies become one.
        slot.mem.seq_rm(slot.id, 0, computed > own ? -1 : computed);
        slot.mem.seq_cp(source->id, slot.id, 0, computed);
        if (computed > own) {
            slot.prompt.clear();
            slot.prompt.tokens = wanted.clone();
            slot.prompt.tokens.keep_first(computed);
        }
    }
    return true;
}
