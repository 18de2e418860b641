"""The rows that reports are made from, and the questions that they answer."""
