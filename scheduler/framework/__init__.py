"""The plugin interface, profiles, and the pipeline that filters and scores nodes."""
