"""Recall: the facts and passages that answer a question, or a briefing. The entry point is `service.recall_items`."""
