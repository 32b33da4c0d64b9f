"""One live run on one event loop: it joins the scheduler, the machines and the journal."""
