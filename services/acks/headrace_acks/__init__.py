"""Shows best-effort signs of life in chats: typing, reactions and drafts."""
