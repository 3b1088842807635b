"""A hollow kubelet: a kubelet's behaviour towards the API server, over a runtime that runs nothing."""
