"""The retrieval processor: passages from a folder of documents, as late context."""
