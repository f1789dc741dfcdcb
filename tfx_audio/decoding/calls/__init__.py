"""Call captures: packets to RTP streams to recordings."""
