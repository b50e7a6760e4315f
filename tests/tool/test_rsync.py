"""The manual's recipe for rsync."""
