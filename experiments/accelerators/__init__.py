"""Checking and timing the rounds of every model for GPUs and TPUs."""
