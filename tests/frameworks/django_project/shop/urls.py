from django.urls import path
from orders import views

urlpatterns = [path("orders/<cart>", views.place_order)]
