"""Makes a chat completion, and reads a request for one."""


def completion(content, finish="stop", usage=(10, 2), **message):
    return {
        "id": "scripted",
        "object": "chat.completion",
        "created": 0,
        "model": "scripted",
        "choices": [
            {"index": 0, "finish_reason": finish, "message": {"role": "assistant", "content": content, **message}}
        ],
        "usage": {"prompt_tokens": usage[0], "completion_tokens": usage[1], "total_tokens": sum(usage)},
    }


def question(request):
    """The last thing that the user said."""
    return next(message["content"] for message in reversed(request["messages"]) if message["role"] == "user")
