from ninja import Router

router = Router(tags=["Fleet"])
