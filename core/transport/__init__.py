"""What a broker and a framework's messages must offer to the ledger."""
