"""Getting a message to an outside service. Nothing here touches the store."""
