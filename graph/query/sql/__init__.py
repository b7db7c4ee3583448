"""SQL submitted by agents, behind two independent security layers: a validator and a restricted database role."""
